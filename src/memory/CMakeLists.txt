target_sources(rdmasio_objects PRIVATE
  async_registration.cpp
  buffer_pool.cpp
  buffer_supply.cpp)
