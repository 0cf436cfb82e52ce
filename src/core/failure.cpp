#include "core/failure.hpp"

#include <cerrno>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "core/shortage.hpp"

namespace rdmasio::detail {

void fail(error_code code, std::string_view step, std::string_view device, std::string detail) {
  throw diagnosed_error({code, std::string(step), std::string(device), std::move(detail)});
}

error_code system_error_from(int status) noexcept {
  const int value = status == -1 ? errno : std::abs(status);
  return {value == 0 ? EIO : value, boost::system::system_category()};
}

void fail_call(error_code code, std::string_view step, std::string_view device) {
  fail(code, step, device, explain_limit(code));
}

void check(int status, std::string_view step, std::string_view device) {
  if (status != 0) {
    fail_call(system_error_from(status), step, device);
  }
}

void report(const diagnostics& outcome, error_code* ec) {
  report(outcome.code, ec, [&] { return outcome; });
}

diagnostics current_failure() {
  try {
    throw;
  } catch (const diagnosed_error& failure) {
    return failure.diagnostics();
  } catch (const boost::system::system_error& failure) {
    return {.code = failure.code(), .detail = failure.what()};
  } catch (const std::system_error& failure) {
    return {.code = system_error_from(failure.code().value()), .detail = failure.what()};
  } catch (const std::bad_alloc&) {
    return {.code = asio::error::no_memory};
  } catch (const std::length_error&) {
    return {.code = asio::error::no_memory};
  }
}

}  // namespace rdmasio::detail
