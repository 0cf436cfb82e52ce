#pragma once

#include <rdmasio/acceptor.hpp>
#include <rdmasio/buffer_pool.hpp>
#include <rdmasio/channel.hpp>
#include <rdmasio/cm_id.hpp>
#include <rdmasio/connection.hpp>
#include <rdmasio/context.hpp>
#include <rdmasio/datagram_socket.hpp>
#include <rdmasio/device.hpp>
#include <rdmasio/device_monitor.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/error.hpp>
#include <rdmasio/protection_domain.hpp>
#include <rdmasio/resolver.hpp>
#include <rdmasio/stream.hpp>
#include <rdmasio/timeout.hpp>
