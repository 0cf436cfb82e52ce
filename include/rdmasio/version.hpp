#pragma once

/// The version, as major * 10000 + minor * 100 + patch.
#define RDMASIO_VERSION 20000
