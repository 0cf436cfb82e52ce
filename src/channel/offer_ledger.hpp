#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "channel/channel_wire.hpp"

namespace rdmasio::detail {

/// The offers that are open in both directions, and the rules for each step of one. It does no I/O.
/// The `on_` functions take the peer's frames, and throw `protocol_error`.
class offer_ledger {
 public:
  /// A frame without a body that is due.
  struct step {
    frame_kind kind;
    std::uint32_t id;
  };

  std::optional<step> take_due_step() noexcept;
  [[nodiscard]] bool has_due_step() const noexcept { return due_steps_ != 0; }

  // ---- Our offers ----

  [[nodiscard]] bool can_open() const noexcept { return own_.size() < most_offers; }

  /// Returns its id.
  std::uint32_t open(std::uint32_t size);
  void withdraw(std::uint32_t id) noexcept;
  void count_fragment(std::uint32_t id, std::size_t size) noexcept;
  void on_answer(frame_kind answer, std::uint32_t id);

  // ---- The peer's offers ----

  /// Returns its id.
  std::uint32_t on_offer(std::uint32_t size);
  void on_withdrawal(std::uint32_t id);
  void on_fragment(std::uint32_t id, std::size_t size);

  /// `answer` is `taken`, `declined` or `pull`.
  void answer(frame_kind answer, std::uint32_t id) noexcept;

 private:
  struct offer {
    std::uint32_t id = 0;
    std::uint32_t left = 0;
    std::optional<frame_kind> due{};
    bool is_pulled = false;
    bool is_withdrawn = false;
  };
  using offers = std::vector<offer>;

  static offers::iterator find(offers& among, std::uint32_t id) noexcept;
  void erase(offers& from, offers::iterator which) noexcept;
  void make_due(offer& which, frame_kind kind) noexcept;

  offers own_;
  offers peers_;
  std::uint32_t last_own_id_ = 0;
  std::uint32_t last_peer_id_ = 0;
  std::uint32_t due_steps_ = 0;
};

}  // namespace rdmasio::detail
