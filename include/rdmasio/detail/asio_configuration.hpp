// Some macros change what Asio's objects hold. A program that sets them otherwise than the library
// did would link and then misbehave. Each setting therefore has a symbol, which only a library with
// the same setting defines, so that the link fails and names the macro.
#pragma once

#include <boost/asio/detail/thread_info_base.hpp>  // It settles the macros below.
#include <boost/version.hpp>

#define RDMASIO_JOIN(a, b) a##b
#define RDMASIO_WITH_VALUE(name, value) RDMASIO_JOIN(name, value)

#ifdef BOOST_ASIO_HAS_EPOLL
#define RDMASIO_ASIO_BACKEND needs_library_built_without_BOOST_ASIO_DISABLE_EPOLL
#elif defined(BOOST_ASIO_HAS_IO_URING)
#define RDMASIO_ASIO_BACKEND needs_library_built_with_BOOST_ASIO_HAS_IO_URING_and_DISABLE_EPOLL
#else
#define RDMASIO_ASIO_BACKEND needs_library_built_with_BOOST_ASIO_DISABLE_EPOLL_alone
#endif

#ifdef BOOST_ASIO_CUSTOM_HANDLER_TRACKING
#define RDMASIO_ASIO_TRACKING needs_library_built_with_BOOST_ASIO_CUSTOM_HANDLER_TRACKING
#elif defined(BOOST_ASIO_ENABLE_HANDLER_TRACKING)
#define RDMASIO_ASIO_TRACKING needs_library_built_with_BOOST_ASIO_ENABLE_HANDLER_TRACKING
#else
#define RDMASIO_ASIO_TRACKING needs_library_built_without_BOOST_ASIO_ENABLE_HANDLER_TRACKING
#endif

#ifdef BOOST_ASIO_HAS_THREADS
#define RDMASIO_ASIO_THREADS needs_library_built_without_BOOST_ASIO_DISABLE_THREADS
#else
#define RDMASIO_ASIO_THREADS needs_library_built_with_BOOST_ASIO_DISABLE_THREADS
#endif

#ifdef BOOST_ASIO_HAS_EVENTFD
#define RDMASIO_ASIO_WAKEUP needs_library_built_without_BOOST_ASIO_DISABLE_EVENTFD
#else
#define RDMASIO_ASIO_WAKEUP needs_library_built_with_BOOST_ASIO_DISABLE_EVENTFD
#endif

#ifdef BOOST_ASIO_USE_TS_EXECUTOR_AS_DEFAULT
#define RDMASIO_ASIO_EXECUTOR needs_library_built_with_BOOST_ASIO_USE_TS_EXECUTOR_AS_DEFAULT
#else
#define RDMASIO_ASIO_EXECUTOR needs_library_built_without_BOOST_ASIO_USE_TS_EXECUTOR_AS_DEFAULT
#endif

#ifdef _GLIBCXX_DEBUG  // It changes the standard containers too.
#define RDMASIO_ASIO_BUFFERS needs_library_built_with_GLIBCXX_DEBUG
#elif defined(BOOST_ASIO_ENABLE_BUFFER_DEBUGGING)
#define RDMASIO_ASIO_BUFFERS needs_library_built_with_BOOST_ASIO_ENABLE_BUFFER_DEBUGGING
#else
#define RDMASIO_ASIO_BUFFERS needs_library_built_without_BOOST_ASIO_ENABLE_BUFFER_DEBUGGING
#endif

#define RDMASIO_ASIO_CACHE                                                                \
  RDMASIO_WITH_VALUE(needs_library_built_with_BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE_, \
                     BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE)
#define RDMASIO_BOOST_RELEASE \
  RDMASIO_WITH_VALUE(needs_library_built_with_BOOST_VERSION_, BOOST_VERSION)

#define RDMASIO_FOR_EACH_SETTING(action)                                                     \
  action(RDMASIO_ASIO_BACKEND) action(RDMASIO_ASIO_TRACKING) action(RDMASIO_ASIO_THREADS)    \
      action(RDMASIO_ASIO_WAKEUP) action(RDMASIO_ASIO_EXECUTOR) action(RDMASIO_ASIO_BUFFERS) \
          action(RDMASIO_ASIO_CACHE) action(RDMASIO_BOOST_RELEASE)

// Not `inline`: the linker would keep one file's copy, and check no other.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define RDMASIO_REQUIRE_SETTING(symbol) \
  extern const char symbol;             \
  [[gnu::used, gnu::retain]] constexpr const char* RDMASIO_JOIN(program_, symbol) = &(symbol);
// NOLINTEND(bugprone-macro-parentheses)

namespace rdmasio::detail {

// NOLINTNEXTLINE(readability-identifier-naming): the linker's message shows these names.
RDMASIO_FOR_EACH_SETTING(RDMASIO_REQUIRE_SETTING)

}  // namespace rdmasio::detail
