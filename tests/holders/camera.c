/*
 * Frames from the V4L2 camera that PINSHIM_TEST_CAMERA names, by USERPTR. The case's buffer is the
 * last plane of the last frame, so that nothing is found by looking only at the first.
 */
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "holder.h"
#include "os/basics.h"

enum {
    FRAMES = 2,
    PLANES = 2,
    WIDTH = 640,
    HEIGHT = 360
};

const char holder_name[] = "V4L2";
const bool holder_tells_addresses = true;

static int camera = -1;
static unsigned type;

static bool is_planar(void)
{
    return type == V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE;
}

void holder_open(void)
{
    const char *path = getenv("PINSHIM_TEST_CAMERA");
    struct v4l2_capability device = {0};

    camera = path ? open(path, O_RDWR) : -1;
    if (camera < 0)
        test_skip("there is no camera");
    EXPECT_OK(ioctl(camera, VIDIOC_QUERYCAP, &device));
    type = device.device_caps & V4L2_CAP_VIDEO_CAPTURE_MPLANE ? V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE
                                                              : V4L2_BUF_TYPE_VIDEO_CAPTURE;

    /* Both forms of a format begin with these three fields. */
    struct v4l2_format format = {
        type, .fmt.pix = {.width = WIDTH,
                          .height = HEIGHT,
                          .pixelformat = is_planar() ? V4L2_PIX_FMT_NV12M : V4L2_PIX_FMT_YUYV}};
    struct v4l2_streamparm rate = {type, .parm.capture.timeperframe = {1, 60}};
    struct v4l2_requestbuffers frames = {
        .count = FRAMES, .type = type, .memory = V4L2_MEMORY_USERPTR};
    EXPECT_OK(ioctl(camera, VIDIOC_S_FMT, &format));
    EXPECT(!is_planar() || format.fmt.pix_mp.num_planes == PLANES);
    EXPECT_OK(ioctl(camera, VIDIOC_S_PARM, &rate));
    EXPECT_OK(ioctl(camera, VIDIOC_REQBUFS, &frames));
    EXPECT_OK(ioctl(camera, VIDIOC_STREAMON, &type));
}

/* Queues or dequeues a frame, and returns the bytes used in its last plane. */
static size_t exchange(unsigned long request, unsigned index, const uint8_t *last_plane)
{
    static uint8_t spare[HELD_SIZE] __attribute__((aligned(64 * 1024)));
    uintptr_t last = (uintptr_t)(last_plane ? last_plane : spare);
    struct v4l2_plane planes[PLANES] = {{.length = HELD_SIZE, .m.userptr = (uintptr_t)spare},
                                        {.length = HELD_SIZE, .m.userptr = last}};
    struct v4l2_buffer frame = {.index = index,
                                .type = type,
                                .memory = V4L2_MEMORY_USERPTR,
                                .m.userptr = last,
                                .length = HELD_SIZE};

    if (is_planar()) {
        frame.m.planes = planes;
        frame.length = PLANES;
    }
    EXPECT_OK(ioctl(camera, request, &frame));
    EXPECT_EQ(frame.index, index);
    /* On Linux 4.9, vivid reports twice the bytes that the plane of colours has. */
    return is_planar() ? min_size(planes[PLANES - 1].bytesused, WIDTH * HEIGHT / 2)
                       : frame.bytesused;
}

void holder_start(uint8_t *buffer)
{
    exchange(VIDIOC_QBUF, 0, NULL);
    exchange(VIDIOC_QBUF, 1, buffer);
}

size_t holder_finish(void)
{
    exchange(VIDIOC_DQBUF, 0, NULL);
    return exchange(VIDIOC_DQBUF, 1, NULL);
}

void holder_close(void)
{
    if (camera >= 0)
        close(camera);
    camera = -1;
}
