/* A preload that does nothing, to show what the loader itself charges for having one. */
const int pinshim_bench_empty = 0;
