/* What people call the boards, for the models and for the launcher. No state. */
#ifndef PINSHIM_BOARD_NAMES_H
#define PINSHIM_BOARD_NAMES_H

/* X(name in any letter case, the model that it selects). Every model is its own name. */
/* clang-format off */
#define BOARD_NAMES(X) \
    X("nano", "nano") X("jetson-nano", "nano") X("tx1", "nano") \
    X("tx2", "tx2") X("tx2-nx", "tx2") \
    X("xavier-r32", "xavier-r32") X("xavier", "xavier-r32") X("xavier-nx", "xavier-r32") \
    X("agx-xavier", "xavier-r32") \
    X("xavier-4mb", "xavier-4mb") \
    X("orin", "orin") X("orin-nano", "orin") X("orin-nx", "orin") X("agx-orin", "orin") \
    X("thor", "thor") X("agx-thor", "thor") \
    X("desktop", "desktop")
/* clang-format on */

#endif
