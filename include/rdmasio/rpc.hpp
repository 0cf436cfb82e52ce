// Calls: requests and replies by method name, over RDMA and TCP.
#pragma once

#include <rdmasio/rpc/client.hpp>
#include <rdmasio/rpc/server.hpp>
#include <rdmasio/timeout.hpp>
