#pragma once

#include <rdmasio/acceptor.hpp>
#include <rdmasio/cm_id.hpp>
#include <rdmasio/connection.hpp>
#include <rdmasio/context.hpp>
#include <rdmasio/device.hpp>
#include <rdmasio/diagnostics.hpp>
#include <rdmasio/endpoint.hpp>
#include <rdmasio/error.hpp>
#include <rdmasio/protection_domain.hpp>
#include <rdmasio/resolver.hpp>
#include <rdmasio/timeout.hpp>
