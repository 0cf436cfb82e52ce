#include "cm/path_record.hpp"

#include <endian.h>

#include <cstdint>

namespace rdmasio::detail {

ibv_path_data to_wire(const ibv_sa_path_rec& path) noexcept {
  const auto exactly = [](std::uint8_t value) {
    constexpr unsigned selector = 2;
    return static_cast<std::uint8_t>((selector << 6U) | value);
  };
  ibv_path_data data{};
  data.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
  ibv_path_record& wire = data.path;
  wire.dgid = path.dgid;
  wire.sgid = path.sgid;
  wire.dlid = path.dlid;
  wire.slid = path.slid;
  wire.flowlabel_hoplimit = htobe32((be32toh(path.flow_label) << 8U) | path.hop_limit);
  wire.tclass = path.traffic_class;
  wire.reversible_numpath = path.reversible != 0 ? IBV_PATH_RECORD_REVERSIBLE | 1 : 1;
  wire.pkey = path.pkey;
  wire.qosclass_sl = htobe16(path.sl);
  wire.mtu = exactly(path.mtu);
  wire.rate = exactly(path.rate);
  wire.packetlifetime = exactly(path.packet_life_time);
  wire.preference = path.preference;
  return data;
}

}  // namespace rdmasio::detail
