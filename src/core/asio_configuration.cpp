#include <rdmasio/detail/asio_configuration.hpp>

#ifdef BOOST_ASIO_NO_TS_EXECUTORS
#error \
    "rdmasio needs on_work_started and on_work_finished: build it without BOOST_ASIO_NO_TS_EXECUTORS"
#endif

namespace rdmasio::detail {

const char RDMASIO_ASIO_BACKEND = 0;
const char RDMASIO_ASIO_TRACKING = 0;

}  // namespace rdmasio::detail
