// Decides how the dispatcher delivers a completion, from the executor of its handler.
#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/io_context_strand.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/system_executor.hpp>
#include <cstdint>
#include <type_traits>

namespace rdmasio::detail {

class operation;

enum class delivery : std::uint8_t {
  direct,    ///< The context's own executor: the dispatcher calls the handler, one at a time.
  serial,    ///< A property variant or an unknown wrapper: the same, but through the executor.
  parallel,  ///< A strand, or another context's executor: it may run beside other handlers.
};

/// An I/O object's executor, and the delivery of handlers that name no other.
struct bound_executor {
  boost::asio::any_io_executor executor;
  const boost::asio::execution_context* context = nullptr;
  delivery how = delivery::serial;
};

template <class Executor>
inline constexpr bool is_strand = false;
template <class Inner>
inline constexpr bool is_strand<boost::asio::strand<Inner>> = true;
#if !defined(BOOST_ASIO_NO_EXTENSIONS) && !defined(BOOST_ASIO_NO_TS_EXECUTORS)
template <>
inline constexpr bool is_strand<boost::asio::io_context::strand> = true;
#endif

/// Asking one of these for its context would start the threads of the system context.
template <class Executor>
inline constexpr bool is_system_executor = false;
template <class... Properties>
inline constexpr bool is_system_executor<boost::asio::basic_system_executor<Properties...>> = true;

/// For an I/O object on `context`. Returns `serial` or `parallel`.
delivery delivery_through(const boost::asio::any_io_executor& executor,
                          const boost::asio::execution_context* context);

template <class Executor>
delivery delivery_through([[maybe_unused]] const Executor& executor,
                          [[maybe_unused]] const boost::asio::execution_context* context) {
  using context_property = boost::asio::execution::context_as_t<boost::asio::execution_context&>;
  if constexpr (is_strand<Executor>) {
    return delivery::parallel;
  } else if constexpr (!is_system_executor<Executor> &&
                       boost::asio::can_query_v<const Executor&, context_property>) {
    const boost::asio::execution_context& other = boost::asio::query(executor, context_property());
    return &other == context ? delivery::serial : delivery::parallel;
  } else {
    return delivery::serial;
  }
}

/// Whether `executor` is a plain strand of `context`. The dispatcher's work covers its handlers.
bool is_own_strand(const boost::asio::any_io_executor& executor,
                   const boost::asio::execution_context* context) noexcept;

/// Finishes `op` on such a strand. It costs half of dispatching the handler to the erased executor.
void dispatch_to_own_strand(const boost::asio::any_io_executor& strand, operation& op);

/// Called just before a handler that went through its executor runs. If a dispatcher on this thread
/// is delivering that handler as `parallel`, it now lets other threads take over its work.
void enter_handler() noexcept;

}  // namespace rdmasio::detail
