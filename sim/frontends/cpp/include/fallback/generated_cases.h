// pto-isa's build writes this list of attention's cases. The call names the one case that is wanted.
#pragma once

#define TFA_FOR_EACH_CASE(MACRO)
