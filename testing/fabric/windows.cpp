// Memory windows of type 2, and of type 1 as long as they stay unbound.
#include "fabric/call.hpp"

namespace rdmasio::fabric {
namespace {

/// A key is the window's index, whose top bit no region's key has, and a tag that each bind sets.
constexpr std::uint32_t window_bit = 1U << 31;
constexpr std::uint32_t tag_bits = 0xff;

constexpr unsigned modifying = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

memory_window* window_with(std::uint32_t key) {
  const auto found = world().window_keys.find(key & ~tag_bits);
  return found == world().window_keys.end() ? nullptr : found->second;
}

bool can_cover(const memory_region& mr, const ibv_mw_bind_info& range) {
  const unsigned needed =
      IBV_ACCESS_MW_BIND |
      ((range.mw_access_flags & modifying) ? unsigned{IBV_ACCESS_LOCAL_WRITE} : 0U);
  return (mr.access & (needed | IBV_ACCESS_ON_DEMAND)) == needed &&
         (range.mw_access_flags & ~(modifying | IBV_ACCESS_REMOTE_READ)) == 0 &&
         range.length != 0 && lies_within(range.addr, range.length, mr.iova, mr.length);
}

void unbind(memory_window& mw) {
  if (!mw.range.mr) return;
  --static_cast<memory_region*>(std::exchange(mw.range.mr, nullptr))->windows;
  if (queue_pair* qp = find_queue_pair(mw.qp_num)) --qp->windows;
}

bool bind(queue_pair& qp, const ibv_send_wr& wr) {
  const ibv_mw_bind_info& range = wr.bind_mw.bind_info;
  memory_window* mw = world().mws.find(wr.bind_mw.mw);
  memory_region* mr = world().mrs.find(range.mr);
  if (!mw || (!mr && mw->type == IBV_MW_TYPE_2)) {
    violation("a window or its region was destroyed before the bind that uses it completed");
    return false;
  }
  // The providers name the window by the `rkey` that the program keeps in it.
  const bool is_named = wr.invalidate_rkey == mw->key && window_with(wr.bind_mw.rkey) == mw;
  if (!is_named || mw->range.mr || mw->pd != qp.pd) return false;
  const bool unbinds = mw->type == IBV_MW_TYPE_1;
  if (unbinds ? range.length != 0 : mr->pd != qp.pd || !can_cover(*mr, range)) return false;
  mw->key = wr.bind_mw.rkey;
  if (unbinds) return true;
  mw->range = range;
  mw->qp_num = qp.qp_num;
  ++mr->windows;
  ++qp.windows;
  return true;
}

bool invalidate(const queue_pair& qp, std::uint32_t key) {
  memory_window* mw = window_with(key);
  if (!mw) violation("an invalidation names a destroyed or unknown memory window");
  if (!window_open_to(qp, key)) return false;
  unbind(*mw);
  return true;
}

}  // namespace

ibv_mw* alloc_mw(ibv_pd* handle, ibv_mw_type type) {
  const call c("ibv_alloc_mw");
  world_state& w = world();
  protection_domain* pd = c.find(w.pds, handle);
  if (!pd) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (!pd->dev->present) return null_with(EIO);
  const window_support support = pd->dev->rules.windows;
  if (support == window_support::none || support == window_support::flag_only) {
    return null_with(EOPNOTSUPP);
  }
  memory_window& mw = w.mws.add();
  mw.context = pd->context;
  mw.pd = pd;
  mw.type = type;
  mw.rkey = mw.key = window_bit | (++w.last_window << 8);
  w.window_keys.emplace(mw.key, &mw);
  ++pd->users;
  return &mw;
}

int dealloc_mw(ibv_mw* handle) {
  const call c("ibv_dealloc_mw");
  memory_window* mw = c.find(world().mws, handle);
  if (!mw) return errno_value(EINVAL);
  unbind(*mw);
  --static_cast<protection_domain*>(mw->pd)->users;
  world().window_keys.erase(mw->key & ~tag_bits);
  world().mws.retire(*mw);
  return 0;
}

int check_bind(const call& c, const queue_pair& qp, const ibv_send_wr& wr) {
  const ibv_mw_bind_info& range = wr.bind_mw.bind_info;
  const memory_window* mw = c.find(world().mws, wr.bind_mw.mw);
  if (!mw || (mw->type == IBV_MW_TYPE_2 && !c.find(world().mrs, range.mr))) return EINVAL;
  if (qp.dev->rules.soft && !range.mr) c.violate("the provider reads the key of a null region");
  if (qp.dev->rules.soft) return wr.num_sge != 0 || wr.imm_data != 0 ? EINVAL : 0;
  return range.length > std::uint64_t{1} << 31 ? EOPNOTSUPP : 0;
}

outcome change_window(queue_pair& qp) {
  const ibv_send_wr& wr = qp.sends.oldest();
  const bool done = wr.opcode == IBV_WR_BIND_MW ? bind(qp, wr) : invalidate(qp, wr.invalidate_rkey);
  return {.status = done ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR};
}

const ibv_mw_bind_info* window_open_to(const queue_pair& qp, std::uint32_t key) {
  const memory_window* mw = window_with(key);
  return mw && mw->range.mr && mw->key == key && mw->qp_num == qp.qp_num ? &mw->range : nullptr;
}

}  // namespace rdmasio::fabric
