/* All that the shim sees of a program into which Realm is linked: Realm::Runtime::init. */
extern const char runtime_init __asm__("_ZN5Realm7Runtime4initEPiPPPc");
const char runtime_init = 0;
