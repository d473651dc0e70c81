/* Turns a row's list of argument types into parameters, a structure, and a list of values. */
#ifndef PINSHIM_INTERPOSE_SIGNATURE_H
#define PINSHIM_INTERPOSE_SIGNATURE_H

/* EACH(F, S, types...) gives F(type, position) for each type, with S() between them. */
#define EACH_1(F, S, t1) F(t1, 1)
#define EACH_2(F, S, t1, t2) EACH_1(F, S, t1) S() F(t2, 2)
#define EACH_3(F, S, t1, t2, t3) EACH_2(F, S, t1, t2) S() F(t3, 3)
#define EACH_4(F, S, t1, t2, t3, t4) EACH_3(F, S, t1, t2, t3) S() F(t4, 4)
#define EACH_5(F, S, t1, t2, t3, t4, t5) EACH_4(F, S, t1, t2, t3, t4) S() F(t5, 5)
#define EACH_6(F, S, t1, t2, t3, t4, t5, t6) EACH_5(F, S, t1, t2, t3, t4, t5) S() F(t6, 6)
#define EACH_7(F, S, t1, t2, t3, t4, t5, t6, t7) EACH_6(F, S, t1, t2, t3, t4, t5, t6) S() F(t7, 7)
#define EACH_8(F, S, t1, t2, t3, t4, t5, t6, t7, t8) \
    EACH_7(F, S, t1, t2, t3, t4, t5, t6, t7) S() F(t8, 8)
#define EACH_9(F, S, t1, t2, t3, t4, t5, t6, t7, t8, t9) \
    EACH_8(F, S, t1, t2, t3, t4, t5, t6, t7, t8) S() F(t9, 9)
#define EACH_10(F, S, t1, t2, t3, t4, t5, t6, t7, t8, t9, t10) \
    EACH_9(F, S, t1, t2, t3, t4, t5, t6, t7, t8, t9) S() F(t10, 10)
#define EACH_11(F, S, t1, t2, t3, t4, t5, t6, t7, t8, t9, t10, t11) \
    EACH_10(F, S, t1, t2, t3, t4, t5, t6, t7, t8, t9, t10) S() F(t11, 11)
#define TWELFTH(a, b, c, d, e, f, g, h, i, j, k, twelfth, ...) twelfth
#define EACH(F, S, ...)                                                                            \
    TWELFTH(__VA_ARGS__, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, EACH_6, EACH_5, EACH_4, EACH_3, \
            EACH_2, EACH_1, )                                                                      \
    (F, S, __VA_ARGS__)

#define COMMA() ,
#define NOTHING()

/* A call with no arguments has the one type NO_ARGUMENTS: a dummy, in a register, never read. */
typedef unsigned long NO_ARGUMENTS;

#define AS_PARAMETER(type, n) type a##n
#define AS_MEMBER(type, n) type a##n;
#define AS_VALUE(type, n) a##n
#define AS_STORED(type, n) arguments->a##n

#define PARAMETERS(...) (EACH(AS_PARAMETER, COMMA, __VA_ARGS__))
#define MEMBERS(...) EACH(AS_MEMBER, NOTHING, __VA_ARGS__)
#define VALUES(...) EACH(AS_VALUE, COMMA, __VA_ARGS__)
#define STORED(...) (EACH(AS_STORED, COMMA, __VA_ARGS__))

#endif
