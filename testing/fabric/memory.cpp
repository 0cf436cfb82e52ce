// Protection domains, memory regions, and the checks that every access goes through.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "fabric/call.hpp"

// The macros of these names choose between the functions that are defined here.
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace rdmasio::fabric {
namespace {

bool add_checked(segments& to, const memory_region& mr, const ibv_pd* pd, std::uint64_t start,
                 std::size_t size, unsigned access) {
  if (mr.pd != pd || (mr.access & access) != access) return false;
  if (!lies_within(start, size, mr.iova, mr.length)) return false;
  to.add(mr.bytes + (start - mr.iova), size);
  return true;
}

const memory_region* region_with(std::uint32_t key) {
  const auto found = world().keys.find(key & ~1U);
  return found == world().keys.end() ? nullptr : found->second;
}

int check_registration(const device& dev, std::size_t length, unsigned access) {
  constexpr unsigned modifying = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  if (!dev.present) return EIO;
  if ((access & IBV_ACCESS_ON_DEMAND) && !dev.rules.unpinned_memory) return EOPNOTSUPP;
  if ((access & modifying) && !(access & IBV_ACCESS_LOCAL_WRITE)) return EINVAL;
  return length == 0 && !dev.is(transport::roce) ? EINVAL : 0;
}

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

/// Finds how many bytes pinning would lock. Gives 0 or an errno.
int check_pinning(void* start, std::size_t length, std::size_t& locked) {
  const world_state& w = world();
  const std::size_t page = page_size();
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(start) % page;
  locked = (lead + length + page - 1) / page * page;
  if (locked < length) return EINVAL;
  if (locked > w.locked_memory_limit - std::min(w.locked_memory, w.locked_memory_limit)) {
    return ENOMEM;
  }
  // Does nothing but find out whether the pages are mapped, as pinning them would.
  return msync(static_cast<std::byte*>(start) - lead, locked, MS_ASYNC) != 0 ? EFAULT : 0;
}

memory_region& add_region(protection_domain& pd, std::span<std::byte> bytes, std::uint64_t iova,
                          unsigned access) {
  world_state& w = world();
  memory_region& mr = w.mrs.add();
  mr.context = pd.context;
  mr.pd = &pd;
  mr.bytes = bytes.data();
  mr.length = bytes.size();
  // The keys differ, so that using one for the other is caught.
  mr.lkey = ++w.last_serial * 2;
  mr.rkey = mr.lkey + 1;
  mr.iova = iova;
  mr.access = access;
  w.keys.emplace(mr.lkey, &mr);
  ++pd.users;
  return mr;
}

ibv_mr* register_memory(ibv_pd* handle, void* start, std::size_t length, std::uint64_t iova,
                        unsigned access) {
  const call c("ibv_reg_mr");
  protection_domain* pd = c.find(world().pds, handle);
  if (!pd) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (const int error = check_registration(*pd->dev, length, access)) return null_with(error);
  std::size_t locked = 0;
  if (!(access & IBV_ACCESS_ON_DEMAND)) {
    if (const int error = check_pinning(start, length, locked)) return null_with(error);
  }
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (iova % page_size() != address % page_size()) return null_with(EINVAL);
  if (pd->dev->rules.soft && pd->dev->is(transport::iwarp)) iova = address;  // siw_reg_user_mr
  memory_region& mr = add_region(*pd, {static_cast<std::byte*>(start), length}, iova, access);
  mr.addr = start;
  mr.locked = locked;
  world().locked_memory += locked;
  return &mr;
}

/// A memfd stands in for a dma-buf. Gives 0 or an errno.
int check_dma_buf(int fd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                  unsigned access) {
  constexpr unsigned allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                               IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |
                               IBV_ACCESS_RELAXED_ORDERING;
  struct stat file{};
  if (fstat(fd, &file) != 0) return EBADF;
  const bool fits = lies_within(offset, length, 0, static_cast<std::uint64_t>(file.st_size));
  const bool is_aligned = offset % page_size() == iova % page_size();
  return fits && is_aligned && !(access & ~allowed) && fcntl(fd, F_GET_SEALS) >= 0 ? 0 : EINVAL;
}

}  // namespace

void segments::add(std::byte* data, std::size_t size) {
  if (size == 0) return;
  pieces[count++] = {data, size};
  total += size;
}

protection_domain& make_domain(device& dev) {
  protection_domain& pd = world().pds.add();
  pd.context = pd.dev = &dev;
  return pd;
}

bool add_local(segments& to, const ibv_pd* pd, const ibv_sge* list, int count, unsigned access) {
  for (const ibv_sge& sge : std::span(list, static_cast<std::size_t>(count))) {
    if (sge.length == 0) continue;
    const memory_region* mr = region_with(sge.lkey);
    if (!mr || mr->lkey != sge.lkey) return false;
    if (!add_checked(to, *mr, pd, sge.addr, sge.length, access)) return false;
  }
  return true;
}

bool add_receive(segments& to, queue_pair& qp) {
  const ibv_recv_wr& wr = qp.inbox().oldest();
  return add_local(to, qp.srq ? qp.srq->pd : qp.pd, wr.sg_list, wr.num_sge, IBV_ACCESS_LOCAL_WRITE);
}

bool next_receive_is_in_dma_buf(queue_pair& qp) {
  const ibv_recv_wr& wr = qp.inbox().oldest();
  const memory_region* mr = wr.num_sge != 0 ? region_with(wr.sg_list->lkey) : nullptr;
  return mr != nullptr && !mr->mapping.empty();
}

bool add_remote(segments& to, const queue_pair& qp, std::uint32_t rkey, std::uint64_t start,
                std::size_t size, unsigned access) {
  if (size == 0) return true;  // touches no memory, so its key is not looked at
  if (const ibv_mw_bind_info* open = window_open_to(qp, rkey)) {
    return (open->mw_access_flags & access) == access &&
           lies_within(start, size, open->addr, open->length) &&
           add_checked(to, *static_cast<const memory_region*>(open->mr), qp.pd, start, size, 0);
  }
  const memory_region* mr = region_with(rkey);
  return mr != nullptr && mr->rkey == rkey && add_checked(to, *mr, qp.pd, start, size, access);
}

bool lies_within(std::uint64_t start, std::uint64_t size, std::uint64_t base,
                 std::uint64_t length) {
  return start >= base && size <= length && start - base <= length - size;
}

void copy(const segments& from, const segments& to) {
  std::size_t next = 0;
  std::span<std::byte> room;
  for (std::span<std::byte> piece : std::span(from.pieces).first(from.count)) {
    while (!piece.empty()) {
      if (room.empty()) room = to.pieces[next++];
      const std::size_t size = std::min(piece.size(), room.size());
      std::memmove(room.data(), piece.data(), size);
      piece = piece.subspan(size);
      room = room.subspan(size);
    }
  }
}

unsigned access_flags(const ibv_mr* mr) {
  const std::scoped_lock lock(world().mutex);
  const memory_region* region = world().mrs.find(mr);
  if (!region) throw std::invalid_argument("not a live memory region");
  return region->access;
}

bool is_registered(const void* address) {
  const std::scoped_lock lock(world().mutex);
  for (const auto& [handle, region] : world().mrs) {
    if (lies_within(reinterpret_cast<std::uintptr_t>(address), 1,
                    reinterpret_cast<std::uintptr_t>(region->bytes), region->length)) {
      return true;
    }
  }
  return false;
}

std::size_t bound_windows(const ibv_mr* mr) {
  const std::scoped_lock lock(world().mutex);
  return static_cast<const memory_region*>(mr)->windows;
}

std::vector<unsigned> access_flags_of_all_regions() {
  const std::scoped_lock lock(world().mutex);
  std::vector<unsigned> flags;
  for (const auto& [handle, region] : world().mrs) flags.push_back(region->access);
  return flags;
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const call c("ibv_alloc_pd");
  device* dev = c.find(context);
  if (!dev) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (!dev->present) return null_with(EIO);
  ++dev->objects;
  return &make_domain(*dev);
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const call c("ibv_dealloc_pd");
  protection_domain* domain = c.find(world().pds, pd);
  if (!domain) return errno_value(EINVAL);
  if (domain->is_default || domain->users != 0) {
    c.violate("the protection domain is in use");
    return errno_value(EBUSY);
  }
  --domain->dev->objects;
  world().pds.retire(*domain);
  return 0;
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  return register_memory(pd, addr, length, reinterpret_cast<std::uintptr_t>(addr),
                         static_cast<unsigned>(access));
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                        int access) {
  return register_memory(pd, addr, length, iova, static_cast<unsigned>(access));
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                         unsigned access) {
  return register_memory(pd, addr, length, iova, access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                          int fd, int access) {
  const call c("ibv_reg_dmabuf_mr");
  const auto flags = static_cast<unsigned>(access);
  protection_domain* domain = c.find(world().pds, pd);
  if (!domain) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (!domain->dev->rules.unpinned_memory) return null_with(EOPNOTSUPP);
  if (const int error = check_registration(*domain->dev, length, flags)) return null_with(error);
  if (const int error = check_dma_buf(fd, offset, length, iova, flags)) return null_with(error);
  void* view = mmap(nullptr, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (view == MAP_FAILED) return nullptr;
  const std::span mapping(static_cast<std::byte*>(view), offset + length);
  memory_region& mr = add_region(*domain, mapping.subspan(offset), iova, flags);
  mr.mapping = mapping;
  return &mr;
}

int ibv_dereg_mr(ibv_mr* mr) {
  const call c("ibv_dereg_mr");
  world_state& w = world();
  memory_region* region = c.find(w.mrs, mr);
  if (!region) return errno_value(EINVAL);
  if (region->windows != 0) {
    c.violate("a memory window is still bound to the region");
    return errno_value(EBUSY);
  }
  if (!region->mapping.empty()) munmap(region->mapping.data(), region->mapping.size());
  --static_cast<protection_domain*>(region->pd)->users;
  w.locked_memory -= region->locked;
  w.keys.erase(region->lkey);
  w.mrs.retire(*region);
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
