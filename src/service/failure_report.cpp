#include "service/failure_report.hpp"

#include <new>

#include "core/failure.hpp"

namespace rdmasio::detail {

diagnostics describe_exception(const std::exception_ptr& thrown, std::string step) {
  diagnostics cause;
  try {
    std::rethrow_exception(thrown);
  } catch (const diagnosed_error& failure) {
    cause = failure.diagnostics();
  } catch (const boost::system::system_error& failure) {
    cause.code = failure.code();
  } catch (const std::bad_alloc&) {
    cause.code = asio::error::no_memory;
  } catch (const std::exception& failure) {
    cause.detail = fmt::format("an exception: {}", failure.what());
  } catch (...) {
    cause.detail = "an exception of unknown type";
  }
  if (!cause.code) {
    cause.code = asio::error::connection_aborted;
  }
  cause.step = std::move(step);
  return cause;
}

}  // namespace rdmasio::detail
