#include <cstdlib>
#include <iostream>

#include <rdmasio/endpoint.hpp>

int main() {
  const auto port = rdmasio::make_endpoint("192.0.2.1:7471").port();
  std::cout << "port " << port << '\n';
  return port == 7471 ? EXIT_SUCCESS : EXIT_FAILURE;
}
