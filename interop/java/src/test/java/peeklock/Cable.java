package peeklock;

import java.io.Closeable;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;

/** Carries connections to a port on loopback, and can drop them with no word to either side. */
final class Cable implements Closeable {
    private final ServerSocket listener = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"));
    private final List<Socket> sockets = new CopyOnWriteArrayList<>();

    Cable(int port) throws IOException {
        untilClosed(() -> {
            while (true) {
                Socket client = listener.accept();
                Socket server = new Socket(listener.getInetAddress(), port);
                sockets.addAll(List.of(client, server));
                untilClosed(() -> client.getInputStream().transferTo(server.getOutputStream()));
                untilClosed(() -> server.getInputStream().transferTo(client.getOutputStream()));
            }
        });
    }

    int port() {
        return listener.getLocalPort();
    }

    /** Drops the present connections. New ones still get through. */
    void cut() throws IOException {
        for (Socket socket : sockets) {
            socket.close();
        }
    }

    @Override
    public void close() throws IOException {
        listener.close();
        cut();
    }

    /** Works in the background. The task keeps to itself the exception that a closed socket ends it with. */
    private static void untilClosed(Callable<Long> work) {
        Thread thread = new Thread(new FutureTask<>(work));
        thread.setDaemon(true);
        thread.start();
    }
}
