// libfabric's verbs provider as a contestant: a message endpoint, injected small sends, batched
// completions, and a credit for every half window, since the endpoint has no flow control.
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <memory>
#include <vector>

#include "harness/blocking.hpp"

namespace rdmasio::bench {
namespace {

struct closer {
  void operator()(auto* object) const { fi_close(&object->fid); }
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};
template <class Object>
using owned = std::unique_ptr<Object, closer>;

void check(ssize_t status, const std::string& call) {
  if (status < 0) {
    throw std::runtime_error(call + ": " + fi_strerror(static_cast<int>(-status)));
  }
}

template <class Object>
owned<Object> make(const std::string& call, auto open) {
  Object* made = nullptr;
  check(open(&made), call);
  return owned<Object>(made);
}

class fabric_link {
 public:
  explicit fabric_link(const command_line& command)
      : size_(command.work.size),
        window_(size_ == message_size ? 256 : 4),
        counts_credits_(command.work.kind == exchange::flow),
        sleeps_(command.mode == waiting::event),
        memory_((receive_count() + window_) * size_) {
    const bool is_server = command.side == role::server;
    owned<fi_info> info = find_provider(command);
    fabric_ = make<fid_fabric>(
        "fi_fabric", [&](auto made) { return fi_fabric(info->fabric_attr, made, nullptr); });
    fi_eq_attr events{};
    events.wait_obj = FI_WAIT_UNSPEC;
    events_ = make<fid_eq>(
        "fi_eq_open", [&](auto made) { return fi_eq_open(&*fabric_, &events, made, nullptr); });
    if (is_server) {
      listener_ = make<fid_pep>("fi_passive_ep", [&](auto made) {
        return fi_passive_ep(&*fabric_, &*info, made, nullptr);
      });
      check(fi_pep_bind(&*listener_, &events_->fid, 0), "fi_pep_bind");
      check(fi_listen(&*listener_), "fi_listen");
      announce_listening();
      info.reset(await_event(FI_CONNREQ).info);
    }
    open_endpoint(*info);
    check(is_server ? fi_accept(&*endpoint_, nullptr, 0)
                    : fi_connect(&*endpoint_, info->dest_addr, nullptr, 0),
          "connect");
    await_event(FI_CONNECTED);
  }

  std::span<std::byte> outgoing(std::size_t size) {
    while (counts_credits_ && sent_ == (credits_ + 2) * (window_ / 2)) {
      take_completions();
    }
    return {slot(receive_count() + (sent_ % window_)), size};
  }

  void send(std::size_t size) { post(slot(receive_count() + (sent_++ % window_)), size); }

  std::span<const std::byte> receive(std::size_t /*size*/) {
    if (!last_.empty()) {
      post_receives(last_.data());
      if (counts_credits_ && ++taken_ % (window_ / 2) == 0) {
        post(nullptr, 0);
      }
    }
    while (arrived_.empty()) {
      take_completions();
    }
    last_ = arrived_.front();
    arrived_.pop_front();
    return last_;
  }

 private:
  static owned<fi_info> find_provider(const command_line& command) {
    const owned<fi_info> hints(fi_allocinfo());
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_MSG;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup("verbs");
    return make<fi_info>("fi_getinfo", [&](auto made) {
      return fi_getinfo(FI_VERSION(1, 9), command.address.c_str(),
                        std::to_string(command.port).c_str(),
                        command.side == role::server ? FI_SOURCE : 0, &*hints, made);
    });
  }

  void open_endpoint(fi_info& info) {
    domain_ = make<fid_domain>(
        "fi_domain", [&](auto made) { return fi_domain(&*fabric_, &info, made, nullptr); });
    region_ = make<fid_mr>("fi_mr_reg", [&](auto made) {
      return fi_mr_reg(&*domain_, memory_.data(), memory_.size(), FI_SEND | FI_RECV, 0, 0, 0, made,
                       nullptr);
    });
    fi_cq_attr completions{};
    completions.format = FI_CQ_FORMAT_MSG;
    completions.wait_obj = sleeps_ ? FI_WAIT_FD : FI_WAIT_NONE;
    completions_ = make<fid_cq>("fi_cq_open", [&](auto made) {
      return fi_cq_open(&*domain_, &completions, made, nullptr);
    });
    endpoint_ = make<fid_ep>(
        "fi_endpoint", [&](auto made) { return fi_endpoint(&*domain_, &info, made, nullptr); });
    check(fi_ep_bind(&*endpoint_, &events_->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(&*endpoint_, &completions_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    check(fi_enable(&*endpoint_), "fi_enable");
    for (std::size_t i = 0; i < receive_count(); ++i) {
      post_receives(slot(i));
    }
  }

  fi_eq_cm_entry await_event(std::uint32_t expected) {
    std::uint32_t kind = 0;
    alignas(fi_eq_cm_entry) std::array<std::byte, 512> entry{};
    check(fi_eq_sread(&*events_, &kind, entry.data(), entry.size(), -1, 0), "fi_eq_sread");
    if (kind != expected) {
      throw std::runtime_error("the handshake went wrong");
    }
    return *reinterpret_cast<const fi_eq_cm_entry*>(entry.data());
  }

  [[nodiscard]] std::size_t receive_count() const { return window_ + 4; }
  std::byte* slot(std::size_t number) { return &memory_[number * size_]; }

  void post_receives(std::byte* buffer) {
    check(fi_recv(&*endpoint_, buffer, size_, fi_mr_desc(&*region_), 0, buffer), "fi_recv");
  }

  void post(const std::byte* bytes, std::size_t size) {
    ssize_t status = 0;
    do {
      status = size <= message_size
                   ? fi_inject(&*endpoint_, bytes, size, 0)
                   : fi_send(&*endpoint_, bytes, size, fi_mr_desc(&*region_), 0, nullptr);
    } while (status == -FI_EAGAIN && take_completions(false));
    check(status, "send");
  }

  bool take_completions(bool may_sleep = true) {
    std::array<fi_cq_msg_entry, 32> batch;
    const ssize_t count = sleeps_ && may_sleep
                              ? fi_cq_sread(&*completions_, batch.data(), batch.size(), nullptr, -1)
                              : fi_cq_read(&*completions_, batch.data(), batch.size());
    check(count == -FI_EAGAIN ? 0 : count, "read completions");
    for (const fi_cq_msg_entry& each :
         std::span(batch.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)))) {
      auto* const buffer = static_cast<std::byte*>(each.op_context);
      if (buffer != nullptr && each.len != 0) {
        arrived_.emplace_back(buffer, each.len);
      } else if (buffer != nullptr) {
        ++credits_;
        post_receives(buffer);
      }
    }
    return true;
  }

  std::size_t size_;
  std::size_t window_;
  bool counts_credits_;
  bool sleeps_;
  std::vector<std::byte> memory_;  // The receives, then a window of sends.
  owned<fid_fabric> fabric_;
  owned<fid_eq> events_;
  owned<fid_pep> listener_;
  owned<fid_domain> domain_;
  owned<fid_mr> region_;
  owned<fid_cq> completions_;
  owned<fid_ep> endpoint_;
  std::deque<std::span<std::byte>> arrived_;
  std::span<std::byte> last_;
  std::size_t sent_ = 0;
  std::size_t taken_ = 0;
  std::size_t credits_ = 0;
};

}  // namespace
}  // namespace rdmasio::bench

int main(int argc, char** argv) {
  using namespace rdmasio::bench;
  return guarded_main(argc, argv, compete_blocking<fabric_link>);
}
