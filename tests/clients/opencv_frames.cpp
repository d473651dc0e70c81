// OpenCV's registerPageLocked on a 4K colour frame that is refilled between uploads and downloads.
#include <cstdio>
#include <cstdlib>

#include <opencv2/core.hpp>
#include <opencv2/core/cuda.hpp>

static void expect_equal(const cv::Mat &seen, const cv::Mat &wanted, const char *step)
{
    if (cv::norm(seen, wanted, cv::NORM_INF) != 0) {
        std::fprintf(stderr, "wrong data after %s\n", step);
        std::exit(EXIT_FAILURE);
    }
}

static cv::Mat noise(cv::Size size)
{
    cv::Mat picture(size, CV_8UC3);
    cv::randu(picture, 0, 256);
    return picture;
}

// `view` is the registered frame, or a region of it.
static void exchange(const cv::Mat &frame, cv::Mat view, cv::cuda::Stream &stream)
{
    cv::Mat sent = noise(view.size()), received = noise(view.size()), plain;
    cv::cuda::GpuMat device;

    sent.copyTo(view);
    device.upload(view, stream);
    stream.waitForCompletion();
    device.download(plain);
    expect_equal(plain, sent, "an upload");

    cv::Mat wanted = frame.clone();
    cv::Size whole;
    cv::Point corner;
    view.locateROI(whole, corner);
    received.copyTo(wanted(cv::Rect(corner, view.size())));
    device.upload(received);
    device.download(view, stream);
    stream.waitForCompletion();
    expect_equal(frame, wanted, "a download");
}

int main()
{
    cv::Mat frame = noise(cv::Size(3840, 2160));
    cv::cuda::Stream stream;

    cv::cuda::registerPageLocked(frame);
    exchange(frame, frame, stream);
    exchange(frame, frame(cv::Rect(333, 111, 2000, 1500)), stream);

    cv::Mat last = frame.clone();
    cv::cuda::unregisterPageLocked(frame);
    expect_equal(frame, last, "unregistering");
    return 0;
}
