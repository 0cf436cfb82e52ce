// Protection domains, memory regions, and the checks that every access goes through.
#include <sys/mman.h>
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
  if (start < mr.iova || size > mr.length || start - mr.iova > mr.length - size) return false;
  to.add(static_cast<std::byte*>(mr.addr) + (start - mr.iova), size);
  return true;
}

const memory_region* region_with(std::uint32_t key) {
  const auto found = world().keys.find(key & ~1U);
  return found == world().keys.end() ? nullptr : found->second;
}

int check_registration(const device& dev, std::size_t length, unsigned access) {
  constexpr unsigned modifying = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  if (!dev.present) return EIO;
  if (access & IBV_ACCESS_ON_DEMAND) return EOPNOTSUPP;
  if ((access & modifying) && !(access & IBV_ACCESS_LOCAL_WRITE)) return EINVAL;
  return length == 0 && !dev.is(transport::roce) ? EINVAL : 0;
}

ibv_mr* register_memory(ibv_pd* handle, void* start, std::size_t length, std::uint64_t iova,
                        unsigned access) {
  const call c("ibv_reg_mr");
  world_state& w = world();
  protection_domain* pd = c.find(w.pds, handle);
  if (!pd) return null_with(EINVAL);
  if (c.fault()) return null_with(c.fault());
  if (const int error = check_registration(*pd->dev, length, access)) return null_with(error);

  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(start) % page;
  const std::size_t locked = (lead + length + page - 1) / page * page;
  if (locked < length) return null_with(EINVAL);
  if (locked > w.locked_memory_limit - std::min(w.locked_memory, w.locked_memory_limit)) {
    return null_with(ENOMEM);
  }
  // Does nothing but find out whether the pages are mapped, as pinning them would.
  if (msync(static_cast<std::byte*>(start) - lead, locked, MS_ASYNC) != 0) return null_with(EFAULT);

  memory_region& mr = w.mrs.add();
  mr.context = pd->context;
  mr.pd = pd;
  mr.addr = start;
  mr.length = length;
  // The keys differ, so that using one for the other is caught.
  mr.lkey = ++w.last_serial * 2;
  mr.rkey = mr.lkey + 1;
  mr.iova = iova;
  mr.access = access;
  mr.locked = locked;
  w.keys.emplace(mr.lkey, &mr);
  w.locked_memory += locked;
  ++pd->users;
  return &mr;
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

bool add_remote(segments& to, const ibv_pd* pd, std::uint32_t rkey, std::uint64_t start,
                std::size_t size, unsigned access) {
  if (size == 0) return true;  // touches no memory, so its key is not looked at
  const memory_region* mr = region_with(rkey);
  return mr != nullptr && mr->rkey == rkey && add_checked(to, *mr, pd, start, size, access);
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

void limit_locked_memory(std::size_t bytes) {
  const std::scoped_lock lock(world().mutex);
  world().locked_memory_limit = bytes;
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

int ibv_dereg_mr(ibv_mr* mr) {
  const call c("ibv_dereg_mr");
  world_state& w = world();
  memory_region* region = c.find(w.mrs, mr);
  if (!region) return errno_value(EINVAL);
  --static_cast<protection_domain*>(region->pd)->users;
  w.locked_memory -= region->locked;
  w.keys.erase(region->lkey);
  w.mrs.retire(*region);
  return 0;
}

}  // extern "C"

}  // namespace rdmasio::fabric
