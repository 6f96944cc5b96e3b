// One unit, so that the bodies of calls.hpp compile at once and inline their helpers.
#include "axes.cpp"
#include "choices.cpp"
#include "elementwise.cpp"
#include "fills.cpp"
#include "matmul.cpp"
#include "moves.cpp"
#include "placing.cpp"
#include "transfers.cpp"
