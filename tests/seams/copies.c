/* Copies of every shape, in blocking, asynchronous and per-thread form. */
#include "copy.h"

#include <stdio.h>

static bool is_on_host(const struct end *end)
{
    return end->buffer->host != NULL;
}

/* Only these are sure not to wait for their stream, which would leave the gate closed for ever. */
static bool may_be_held(const struct copy *copy)
{
    const struct end *host = is_on_host(&copy->from) ? &copy->from : &copy->to;
    return is_on_host(&copy->from) != is_on_host(&copy->to) && host->buffer->kind == REGISTERED;
}

/* The source gets its contents from a host function that runs after the call has returned. */
static void issue_behind_gate(struct scene *scene, const struct issuer *issuer, copy_form form,
                              const struct copy *copy)
{
    struct gate *gate = gate_close(issuer->stream);
    struct buffer *source = copy->from.buffer;
    if (source->host) {
        size_t start = end_start(&copy->from), span = end_span(&copy->from, copy);
        uint32_t seed = (uint32_t)random_next(&scene->random);
        fixture_fill_in_stream(issuer->stream, source->host + start, span, seed);
        pattern_fill(source->model + start, span, seed);
    }
    EXPECT_OK(form(issuer, copy));
    gate_open(gate);
}

static void check_copy(struct scene *scene, copy_form form, const struct copy *copy)
{
    struct issuer issuer = {.context = scene->context, .asynchronous = scene_below(scene, 2)};
    issuer.calls = scene_below(scene, 2) ? &cu : &cu_per_thread;
    issuer.stream = scene_below(scene, 2) ? scene->stream : NULL;
    bool held = issuer.asynchronous && issuer.stream && may_be_held(copy);
    char how[64];
    snprintf(how, sizeof how, "%s%s%s", issuer.asynchronous ? "asynchronous" : "blocking",
             issuer.calls == &cu ? "" : ", per-thread", held ? ", behind a gate" : "");
    copy_note(copy, how);

    if (held) {
        issue_behind_gate(scene, &issuer, form, copy);
    } else {
        copy_scramble_source(scene, copy);
        EXPECT_OK(form(&issuer, copy));
    }
    /* A blocking download needs no wait after it, so it must show its result by itself. */
    if (issuer.asynchronous)
        EXPECT_OK(issuer.calls->StreamSynchronize(issuer.stream));
    else if (copy->to.memory_type != CU_MEMORYTYPE_HOST || form == form_peer ||
             form == form_3d_peer)
        EXPECT_OK(cu.CtxSynchronize());
    copy_model(copy);
    buffer_expect(copy->to.buffer);
}

static void check_random_copies(struct scene *scene, copy_form form, int dimensions,
                                struct buffer *array)
{
    for (int round = scene_rounds(scene, 24); round > 0; round--) {
        struct copy copy = copy_draw(scene, dimensions, array);
        check_copy(scene, form, &copy);
    }
}

SCENE_TEST(copies_linear)
{
    check_random_copies(scene, form_typed, 1, NULL);
    check_random_copies(scene, form_unified, 1, NULL);
    check_random_copies(scene, form_peer, 1, NULL);
}

SCENE_TEST(copies_2d)
{
    check_random_copies(scene, form_2d, 2, NULL);
    check_random_copies(scene, form_2d_unaligned, 2, NULL);
}

SCENE_TEST(copies_3d)
{
    check_random_copies(scene, form_3d, 3, NULL);
    check_random_copies(scene, form_3d_peer, 3, NULL);
}

SCENE_TEST(copies_with_arrays)
{
    static const copy_form forms[] = {form_typed, form_2d, form_3d};
    for (int dimensions = 1; dimensions <= 3; dimensions++) {
        struct buffer array;
        scene_add_array(scene, &array, dimensions);
        check_random_copies(scene, forms[dimensions - 1], dimensions, &array);
    }
}

SCENE_TEST(copies_of_whole_ranges)
{
    struct buffer *chain[] = {&scene->unregistered, &scene->registered[0], &scene->registered[1],
                              &scene->on_device,    &scene->registered[0], &scene->unregistered};
    for (size_t i = 0; i + 1 < COUNT_OF(chain); i++) {
        struct copy copy = copy_linear(scene, chain[i], 0, chain[i + 1], 0, chain[i]->size);
        check_copy(scene, form_typed, &copy);
    }
}

/* Every seam is at a page boundary, so this is sure to end on, start on and straddle each. */
SCENE_TEST(copies_around_every_page_boundary)
{
    struct issuer issuer = {&cu, scene->context, scene->stream, true};
    struct buffer *registered = &scene->registered[0], *device = &scene->on_device;
    size_t step = registered->size > 2 * MIB ? 4 * MIB - page_size() : page_size();
    for (size_t at = step - (uintptr_t)registered->host % page_size(); at + 40 < registered->size;
         at += step) {
        struct copy copies[] = {
            copy_linear(scene, registered, at - 3, device, at, 7),
            copy_linear(scene, device, at + 9, registered, at - 1, 2),
            copy_linear(scene, registered, at - 5, device, at + 20, 5),
            copy_linear(scene, registered, at, device, at + 30, 5),
        };
        for (size_t i = 0; i < COUNT_OF(copies); i++) {
            copy_note(&copies[i], "asynchronous");
            EXPECT_OK(form_typed(&issuer, &copies[i]));
            copy_model(&copies[i]);
        }
    }
    EXPECT_OK(cu.StreamSynchronize(scene->stream));
}

SCENE_TEST(copies_that_are_empty_or_wrong_change_nothing)
{
    struct issuer issuer = {&cu, scene->context, NULL, false};
    struct buffer *registered = &scene->registered[0];
    struct copy copy = copy_linear(scene, &scene->on_device, 0, registered, 0, 0);
    EXPECT_OK(form_typed(&issuer, &copy));

    copy.width = copy.from.pitch = copy.to.pitch = 1000;
    copy.height = copy.from.rows = copy.to.rows = registered->size / 1000;
    copy.to.offset = registered->size % 1000 + 1;
    test_note("one byte past the end of the range");
    EXPECT_INVALID(form_2d(&issuer, &copy));
    EXPECT_INVALID(form_3d(&issuer, &copy));

    copy.to.offset = 0;
    copy.to.pitch = 999;
    test_note("rows wider than their pitch");
    EXPECT_INVALID(form_2d(&issuer, &copy));
    EXPECT_INVALID(form_3d(&issuer, &copy));

    copy = copy_linear(scene, &scene->on_device, 100, registered, 0, registered->size);
    test_note("past the end of the device's buffer, which only the last piece would find out");
    if (sim_is_present())
        EXPECT_INVALID(form_typed(&issuer, &copy));
    EXPECT_INVALID(cu.Memcpy2D(NULL));
    EXPECT_INVALID(cu.Memcpy3D(NULL));
}

SCENE_TEST(copies_take_a_few_calls_per_seam)
{
    struct issuer issuer = {&cu, scene->context, scene->stream, true};
    struct copy copy = copy_linear(scene, &scene->registered[0], 0, &scene->on_device, 0, 61);
    copy.from.pitch = copy.to.pitch = 67;
    for (size_t depth = 1; depth <= 500; depth += 499) {
        copy.depth = depth;
        copy.height = copy.from.rows = copy.to.rows = scene->on_device.size / 67 / depth;
        copy_note(&copy, "counting calls");
        struct gate *gate = gate_close(scene->stream);
        long long before = sim_count("*");
        EXPECT_OK((depth == 1 ? form_2d : form_3d)(&issuer, &copy));
        EXPECT_LE(sim_count("*") - before, 40 + 4 * scene_pieces());
        gate_open(gate);
        EXPECT_OK(cu.StreamSynchronize(scene->stream));
        copy_model(&copy);
    }
}

/* Without this, a change of strategy could leave all the other cases with nothing to cross. */
TEST(copies_here_have_seams_to_cross)
{
    if (!shim_is_loaded() || setting_is("PINSHIM_BOARD", "nano"))
        test_skip("ranges are not chunked here");
    fixture_context();
    sim_require();
    fixture_register(pages_map(9 * MIB), 9 * MIB, 0);
    EXPECT_GE(scene_pieces(), 3);
}
