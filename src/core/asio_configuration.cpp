#include <rdmasio/detail/asio_configuration.hpp>

#ifdef BOOST_ASIO_NO_TS_EXECUTORS
#error \
    "rdmasio needs on_work_started and on_work_finished: build it without BOOST_ASIO_NO_TS_EXECUTORS"
#endif

#define RDMASIO_DEFINE_SETTING(symbol) const char symbol = 0;

namespace rdmasio::detail {

RDMASIO_FOR_EACH_SETTING(RDMASIO_DEFINE_SETTING)

}  // namespace rdmasio::detail
