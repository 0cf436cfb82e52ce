// Some of Asio's macros change what its objects hold. A program that sets them otherwise than the
// library did would link and then misbehave. Each setting therefore has a symbol, which only a
// library with the same setting defines, so that the link fails and names the macro.
#pragma once

#include <boost/asio/cancellation_type.hpp>  // Any of Asio's headers settles its macros.

namespace rdmasio::detail {

// NOLINTBEGIN(readability-identifier-naming): the linker's message shows these names.
extern const char needs_library_built_with_BOOST_ASIO_HAS_IO_URING_and_DISABLE_EPOLL;
extern const char needs_library_built_without_BOOST_ASIO_DISABLE_EPOLL;
extern const char needs_library_built_with_BOOST_ASIO_ENABLE_HANDLER_TRACKING;
extern const char needs_library_built_without_BOOST_ASIO_ENABLE_HANDLER_TRACKING;
extern const char needs_library_built_with_BOOST_ASIO_DISABLE_EPOLL_alone;
// NOLINTEND(readability-identifier-naming)

#ifdef BOOST_ASIO_HAS_EPOLL
#define RDMASIO_ASIO_BACKEND needs_library_built_without_BOOST_ASIO_DISABLE_EPOLL
#elif defined(BOOST_ASIO_HAS_IO_URING)
#define RDMASIO_ASIO_BACKEND needs_library_built_with_BOOST_ASIO_HAS_IO_URING_and_DISABLE_EPOLL
#else
#define RDMASIO_ASIO_BACKEND needs_library_built_with_BOOST_ASIO_DISABLE_EPOLL_alone
#endif

#ifdef BOOST_ASIO_ENABLE_HANDLER_TRACKING
#define RDMASIO_ASIO_TRACKING needs_library_built_with_BOOST_ASIO_ENABLE_HANDLER_TRACKING
#else
#define RDMASIO_ASIO_TRACKING needs_library_built_without_BOOST_ASIO_ENABLE_HANDLER_TRACKING
#endif

// Not `inline`: the linker would keep one file's copy, and check no other.
[[gnu::used, gnu::retain]] constexpr const char* asio_backend = &RDMASIO_ASIO_BACKEND;
[[gnu::used, gnu::retain]] constexpr const char* asio_tracking = &RDMASIO_ASIO_TRACKING;

}  // namespace rdmasio::detail
