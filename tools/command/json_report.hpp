// What the reports of `--json` share.
#pragma once

#include <boost/json/value.hpp>
#include <exception>

#include "histogram.hpp"

namespace rdmasio::command {

namespace json = boost::json;

/// Null for no failure.
json::value json_of(const std::exception_ptr& failure);

/// Null for no samples.
json::value json_of(const histogram& times);

void print_json(const json::object& report);

}  // namespace rdmasio::command
