/* Registrations seen from another context or from none, and after their own has ended. */
#include "families.h"
#include "scene.h"

static CUcontext second;

static const char *owner(const void *host)
{
    CUcontext found = NULL;
    CUresult result =
        cu.PointerGetAttribute((void *)&found, CU_POINTER_ATTRIBUTE_CONTEXT, client_address(host));

    if (result != CUDA_SUCCESS)
        return text("%d", result);
    return found == context ? "0 the first" : found == second ? "0 the second" : "0 neither";
}

static void use_from(const char *place, CUcontext current)
{
    unsigned char *pages = pages_map(range.size);
    CUdeviceptr address = 0;
    unsigned flags = 0;
    size_t size = 0;

    scene_refill(place);
    NEED(cu.CtxSetCurrent(current));
    answer(text("%s, owner", place), "%s", owner(range.host));
    answer_code(text("%s, flags", place), cu.MemHostGetFlags(&flags, range.host));
    answer_code(text("%s, again", place), cu.MemHostRegister(range.host, range.size, 0));
    CUresult download = cu.MemcpyDtoH(range.host, gpu, range.size);
    answer(text("%s, DtoH", place), "%d %08x", download, digest(range.host, range.size));
    answer_code(text("%s, device pointer", place),
                cu.MemHostGetDevicePointer(&address, range.host, 0));
    answer_code(text("%s, register", place), cu.MemHostRegister(pages, range.size, subject->flags));
    answer_code(text("%s, its device pointer", place),
                cu.MemHostGetDevicePointer(&address, pages, 0));
    CUresult extent = cu.MemGetAddressRange(&address, &size, range.address);
    answer(text("%s, address range", place), "%d %zu", extent, size);
    answer_code(text("%s, address range with null results", place),
                cu.MemGetAddressRange(NULL, NULL, range.address));
    NEED(cu.CtxSetCurrent(context));
    answer_code(text("%s, unregister from the first", place), cu.MemHostUnregister(pages));

    NEED(cu.MemHostRegister(pages, range.size, subject->flags));
    NEED(cu.CtxSetCurrent(current));
    answer_code(text("%s, unregister", place), cu.MemHostUnregister(pages));
    NEED(cu.CtxSetCurrent(context));
    answer_code(text("%s, unregister again", place), cu.MemHostUnregister(pages));
    pages_unmap(pages, range.size);
}

static void use_from_elsewhere(void)
{
    use_from("second context", second);
    use_from("no context", NULL);
}

static unsigned char *register_and_write(unsigned flags)
{
    unsigned char *pages = pages_map(LARGE);
    CUdeviceptr address = client_address(pages + 3);

    NEED(cu.MemHostRegister(pages + 3, LARGE - 3, flags));
    if (flags & CU_MEMHOSTREGISTER_DEVICEMAP)
        NEED(cu.MemHostGetDevicePointer(&address, pages + 3, 0));
    NEED(cu.MemsetD8Async(address + 1, 0x5a, LARGE - 5, NULL));
    NEED(cu.CtxSynchronize());
    return pages;
}

static void answer_remains(const char *ending, unsigned char *pages)
{
    answer(text("%s, bytes", ending), "%08x", digest(pages, LARGE));
    answer(text("%s, owner", ending), "%s", owner(pages + 3));
    answer_code(text("%s, unregister", ending), cu.MemHostUnregister(pages + 3));
    answer_code(text("%s, register anew", ending), cu.MemHostRegister(pages, LARGE, 0));
    answer_code(text("%s, unregister anew", ending), cu.MemHostUnregister(pages));
    pages_unmap(pages, LARGE);
}

static void end_contexts(void)
{
    unsigned char *survivor = register_and_write(CU_MEMHOSTREGISTER_DEVICEMAP);
    CUcontext again = NULL;

    NEED(cu.CtxSetCurrent(second));
    unsigned char *plain = register_and_write(0);
    unsigned char *portable =
        register_and_write(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    answer_code("destroy", cu.CtxDestroy(second));
    NEED(cu.CtxSetCurrent(context));
    answer_remains("destroyed", plain);
    answer_remains("destroyed, portable", portable);

    NEED(cu.DevicePrimaryCtxRetain(&again, 0));
    answer_code("release one of two", cu.DevicePrimaryCtxRelease(0));
    answer_remains("still retained", survivor);

    unsigned char *pages = register_and_write(CU_MEMHOSTREGISTER_DEVICEMAP);
    answer_code("release the last", cu.DevicePrimaryCtxRelease(0));
    scene_start();
    answer_remains("released", pages);

    pages = register_and_write(CU_MEMHOSTREGISTER_DEVICEMAP);
    answer_code("reset", cu.DevicePrimaryCtxReset(0));
    scene_start();
    answer_remains("reset", pages);
}

void context_calls(void)
{
    CUcontext current = NULL;

    /* Setting no context only pops the stack, so it must be one deep for the calls below. */
    NEED(cu.CtxCreate(&second, CU_CTX_MAP_HOST, 0));
    NEED(cu.CtxSetCurrent(NULL));
    NEED(cu.CtxGetCurrent(&current));
    answer("setting none uncovers the one below", "%s", yes_or_no(current == context));
    NEED(cu.CtxSetCurrent(context));
    for_each_subject(use_from_elsewhere);
    end_contexts();
}
