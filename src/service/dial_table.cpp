#include "service/dial_table.hpp"

#include <algorithm>
#include <utility>

namespace rdmasio::detail {

void dial_table::add(unsigned number, std::function<void()> cancel) {
  dials_.emplace(number, dial{std::move(cancel)});
}

std::vector<std::function<void()>> dial_table::take_all() {
  std::vector<std::function<void()>> cancels;
  for (auto& [number, each] : std::exchange(dials_, {})) {
    cancels.push_back(std::move(each.cancel));
  }
  return cancels;
}

step_verdict dial_table::begin_step(unsigned number, const dial_step& step, time_point now) {
  note_success(number);  // Of a lookup, if one went before.
  const auto found = dials_.find(number);
  if (found == dials_.end()) {
    return step_verdict::stop;
  }
  dial& self = found->second;
  if (self.is_overtaken && self.own_name != step.entry) {
    return step_verdict::stop;
  }
  if (step.has_more_addresses && is_probed(step.address)) {
    return step_verdict::skip;
  }
  self.step = step;
  self.since = now;
  self.is_answered = false;
  return step_verdict::go;
}

void dial_table::note_answer(unsigned number) {
  if (const auto found = dials_.find(number); found != dials_.end()) {
    found->second.is_answered = true;
  }
}

void dial_table::note_failure(unsigned number, time_point now) {
  if (const auto found = dials_.find(number); found != dials_.end()) {
    const std::optional<dial_step> step = std::exchange(found->second.step, std::nullopt);
    if (step && now - found->second.since >= head_start_) {
      note_slow(*step);
    } else if (step) {
      slow_.erase(step->address);
    }
  }
}

void dial_table::note_success(unsigned number) {
  if (const auto found = dials_.find(number); found != dials_.end()) {
    if (const std::optional<dial_step> step = std::exchange(found->second.step, std::nullopt)) {
      slow_.erase(step->address);
    }
  }
}

dial_table::time_point dial_table::overtake(time_point now, backoff_table& entries) {
  time_point next = time_point::max();
  for (auto& [number, each] : dials_) {
    if (each.is_overtaken || each.is_answered || !each.step) {
      continue;
    }
    const dial_step& step = *each.step;
    if (const time_point due = each.since + head_start_;
        due > now && !slow_.contains(step.address)) {
      next = std::min(next, due);
    } else if (step.has_more_addresses || entries.has_other(step.entry, now, number)) {
      note_slow(step);
      each.own_name = step.is_lookup ? std::optional(step.entry) : std::nullopt;
      each.is_overtaken = true;
      entries.release(number);
      if (!step.has_more_addresses) {
        entries.reserve(step.entry, number);
      }
    }
  }
  return next;
}

std::size_t dial_table::in_front() const noexcept {
  return static_cast<std::size_t>(
      std::ranges::count_if(dials_, [](const auto& each) { return !each.second.is_overtaken; }));
}

std::string dial_table::awaited() const {
  std::set<std::string> steps;
  for (const auto& [number, each] : dials_) {
    if (each.step) {
      steps.insert(each.step->awaited());
    }
  }
  std::string text;
  for (const std::string& each : steps) {
    text += (text.empty() ? "" : " and ") + each;
  }
  return text;
}

bool dial_table::is_probed(const std::string& address) const {
  return std::ranges::any_of(dials_, [&](const auto& numbered) {
    const dial& each = numbered.second;
    return each.is_overtaken && each.step && each.step->address == address;
  });
}

void dial_table::note_slow(const dial_step& step) {
  constexpr std::size_t most_remembered = 1024;  // A name's addresses may keep changing.
  if (slow_.size() >= most_remembered) {
    slow_.clear();
  }
  slow_.insert(step.address);
}

}  // namespace rdmasio::detail
