#pragma once

#include <boost/asio/async_result.hpp>
#include <boost/asio/deferred.hpp>
#include <chrono>
#include <rdmasio/detail/launch.hpp>
#include <rdmasio/detail/saturate.hpp>
#include <rdmasio/detail/timed_handler.hpp>
#include <type_traits>
#include <utility>

namespace rdmasio {

/// The completion token that `timeout` returns. Its members are not API.
template <class Token>
class timeout_token {
 public:
  // Not one template: an adapter's own constructor would take a token that is not constant.
  timeout_token(std::chrono::steady_clock::duration duration, const Token& inner)
      : limit(duration), token(inner) {}
  timeout_token(std::chrono::steady_clock::duration duration, Token&& inner)
      : limit(duration), token(std::move(inner)) {}

  std::chrono::steady_clock::duration limit;
  Token token;
};

/// Gives an operation a time limit, counted from its launch. At the limit the operation gets
/// terminal cancellation. The handler sees its result if it has one, and otherwise `timed_out`.
///
/// Adapters go inside: `timeout(5s, as_tuple(deferred))`. Any operation whose first result is an
/// `error_code` takes this token, so `co_spawn` does not. For Asio's own, a context with several
/// threads needs a strand, as with any cancellation.
template <class Rep, class Period, class Token = boost::asio::deferred_t>
timeout_token<std::decay_t<Token>> timeout(std::chrono::duration<Rep, Period> limit,
                                           Token&& token = {}) {
  return {detail::saturate(limit), std::forward<Token>(token)};
}

}  // namespace rdmasio

template <class Token, class... Results>
class boost::asio::async_result<rdmasio::timeout_token<Token>,
                                void(boost::system::error_code, Results...)> {
  using signature = void(boost::system::error_code, Results...);

  template <class Initiation>
  using timed = rdmasio::detail::timed_initiation<std::decay_t<Initiation>>;

 public:
  // Deducing the return type would instantiate the body for the archetype of
  // `completion_token_for`.
  template <class Initiation, class... Args>
  static auto initiate(Initiation&& initiation, rdmasio::timeout_token<Token> outer, Args&&... args)
      -> decltype(boost::asio::async_initiate<Token, signature>(std::declval<timed<Initiation>>(),
                                                                outer.token,
                                                                std::forward<Args>(args)...)) {
    return rdmasio::detail::launch<Results...>(
        timed<Initiation>{std::forward<Initiation>(initiation), outer.limit},
        std::move(outer.token), std::forward<Args>(args)...);
  }
};
