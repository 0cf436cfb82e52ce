#pragma once

#include <boost/asio/async_result.hpp>
#include <boost/asio/deferred.hpp>
#include <rdmasio/error.hpp>

namespace rdmasio {

/// A completion token for a handler of `(error_code, Results...)`.
template <class Token, class... Results>
concept token_for = boost::asio::completion_token_for<Token, void(error_code, Results...)>;

/// The token that every operation defaults to: the call returns something to `co_await`.
///
/// The operation is launched by that, not by the call, so until then the object must stay where it
/// is. A `co_await` throws `diagnosed_error`. A cancelled operation is `operation_aborted`.
using default_token = boost::asio::deferred_t;

}  // namespace rdmasio
