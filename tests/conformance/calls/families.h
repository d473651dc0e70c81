/* The families of calls. Each runs in a process of its own, in a started scene. */
#ifndef PINSHIM_CONFORMANCE_FAMILIES_H
#define PINSHIM_CONFORMANCE_FAMILIES_H

void register_calls(void);
void neighbour_calls(void);
void query_calls(void);
void linear_calls(void);
void strided_calls(void);
void array_calls(void);
void batch_calls(void);
void memset_calls(void);
void memop_calls(void);
void order_calls(void);
void capture_calls(void);
void node_calls(void);
void context_calls(void);

#endif
