#pragma once

namespace rdmasio::fabric {

/// A real descriptor that is readable while a queue of events has entries.
class doorbell {
 public:
  doorbell();
  doorbell(const doorbell&) = delete;
  doorbell& operator=(const doorbell&) = delete;
  ~doorbell() { close(); }

  /// Negative, with errno set, if the process had no descriptor left.
  int fd() const { return fd_; }
  /// Every ring is a new edge for epoll.
  void ring();
  void clear();
  /// False if somebody else has closed the descriptor already.
  bool close();

 private:
  int fd_;
  bool rung_ = false;
};

}  // namespace rdmasio::fabric
