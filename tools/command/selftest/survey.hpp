// Jobs that describe the machine. Each passes with a JSON object as its detail.
#pragma once

#include "json_report.hpp"
#include "selftest/site.hpp"
#include "selftest/worker.hpp"

namespace rdmasio::command::selftest {

/// Gives "addresses", one for each port that has any, and "untested", the devices that have none.
job discovery_job();

/// Gives "device", "versions" and "capabilities" for the port that has `local`.
job survey_job(const endpoint& local, role part);

/// The object of such a job, with every text made printable, as it may be a peer's.
json::object facts_in(const result& passed);

}  // namespace rdmasio::command::selftest
