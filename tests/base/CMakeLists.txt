paceline_test(base paceline_base PkgConfig::hwloc)
