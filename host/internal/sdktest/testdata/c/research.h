#pragma once

#include "trainhost.h"

extern const th_component loops_layer, algebra_layer, padding_layer, plots_layer, outer_layer,
    tour_method, exported_architecture;
