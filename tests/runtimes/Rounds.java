// Usage: java Rounds LIBRARY ROUNDS
// Registers a direct buffer while threads update it atomically, read a pipe into it, keep the
// collector busy, and take the SIGSEGVs that the JVM turns into exceptions.
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.Pipe;
import java.util.ArrayList;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

public class Rounds {
    static final int SIZE = 8 << 20, STRIDE = 1024, COUNTER = 8, MESSAGE = 16;
    static final VarHandle LONGS =
        MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.nativeOrder());
    static final ByteBuffer buffer = ByteBuffer.allocateDirect(SIZE);
    static volatile boolean done;
    static volatile byte[] garbage;

    static native int gpuRound(long address, long size);

    static void require(boolean holds, String failure) {
        if (!holds) {
            System.out.println(failure);
            Runtime.getRuntime().halt(1);
        }
    }

    static long count() {
        long pass = 0;
        for (; !done; pass++)
            for (int at = 0; at < SIZE; at += STRIDE)
                require((long) LONGS.getAndAdd(buffer, at + COUNTER, 1L) == pass, "lost a write");
        return pass;
    }

    static long readPipe() throws Exception {
        Pipe pipe = Pipe.open();
        long message = 1;
        for (; !done; message++) {
            int at = (int) (message * 37 * STRIDE % SIZE) + MESSAGE;
            pipe.sink().write(ByteBuffer.allocate(8).putLong(0, message));
            pipe.source().read(buffer.slice(at, 8));
            require(buffer.getLong(at) == message, "lost a read");
        }
        return message - 1;
    }

    static long churn() {
        long caught = 0;
        for (int turn = 0; !done; turn++) {
            garbage = turn % 1000 == 0 ? null : new byte[4096];
            try {
                garbage[0] = 1;
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        return caught;
    }

    static long addressOf(ByteBuffer direct) throws Exception {
        var field = Buffer.class.getDeclaredField("address");
        field.setAccessible(true);
        return field.getLong(direct);
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        int rounds = Integer.parseInt(arguments[1]);
        var pool = Executors.newCachedThreadPool();
        var tasks = new ArrayList<Future<Long>>();
        tasks.add(pool.submit((Callable<Long>) Rounds::count));
        tasks.add(pool.submit((Callable<Long>) Rounds::readPipe));
        tasks.add(pool.submit((Callable<Long>) Rounds::churn));

        for (int round = 0; round < rounds; round++)
            require(gpuRound(addressOf(buffer), SIZE) == 0, "a CUDA call failed");
        done = true;
        pool.shutdown();
        for (var task : tasks)
            require(task.get() > 0, "a thread never ran");
        for (int at = 0; at < SIZE; at += STRIDE)
            require(buffer.get(at) == (byte) rounds, "lost a kernel's write");
    }
}
