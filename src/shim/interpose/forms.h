/* The exported forms of a row of the table of hooks. */
#ifndef PINSHIM_INTERPOSE_FORMS_H
#define PINSHIM_INTERPOSE_FORMS_H

/* FORMS(F, ...) applies F to a row's plain form, and to its per-thread form if it has one. */
#define FORM_NONE NO_FORM, , 0
#define FORM_PTDS(version) ONE_FORM, _ptds, version
#define FORM_PTSZ(version) ONE_FORM, _ptsz, version
#define NO_FORM(...)
#define ONE_FORM(F, ...) F(__VA_ARGS__)
#define SECOND_FORM(F, base, suffix, types, pick, ending, version) \
    pick(F, base, base##suffix, base##suffix##ending, version, true, types)
#define EXPAND(macro, ...) macro(__VA_ARGS__)
#define FORMS(F, base, suffix, version, form, types)           \
    F(base, base##suffix, base##suffix, version, false, types) \
    EXPAND(SECOND_FORM, F, base, suffix, types, FORM_##form)

#endif
