#pragma once

#include <boost/asio/version.hpp>

/// Whether this release of Asio is known to have the private parts that `stop_flag` and
/// `captured_exception` use. Raise the limit once `./dev matrix` passes with a newer one.
#define RDMASIO_KNOWS_ASIO_INTERNALS (BOOST_ASIO_VERSION <= 103801)
