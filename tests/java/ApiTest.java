import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.tilewright.CompiledModel;
import org.tilewright.DataType;
import org.tilewright.DeviceException;
import org.tilewright.LiteRtDelegate;
import org.tilewright.Session;
import org.tilewright.SessionOptions;
import org.tilewright.Tensor;
import org.tilewright.TensorInfo;

/** Runs the method that its argument names, among the packages that test_java.py has made. */
public final class ApiTest {
  /** It is outside the basic plane, where JNI's strings differ from UTF-8. */
  private static final String X = "x\uD83D\uDE00";

  public static void main(String[] arguments) throws Exception {
    ApiTest.class.getDeclaredMethod(arguments[0]).invoke(null);
  }

  static void describes() {
    try (CompiledModel model = CompiledModel.load("sums.twp")) {
      equal(List.of("add", "find"), model.getEntries());
      TensorInfo input = model.getInputs().get(0);
      equal(X, input.getName());
      equal(DataType.FLOAT32, input.getType());
      equal(new long[] {1}, input.getSmallestShape());
      equal(new long[] {4}, input.getLargestShape());
      equal(16, input.allocate().capacity());
      equal(new long[] {1, -1}, model.outputsOf("find").get(0).getLargestShape());
      raises(IllegalStateException.class, "no largest size", () -> model.outputsOf("find").get(0).allocate());
    }
  }

  static void keepsStateOverRanges() throws Exception {
    byte[] file = Files.readAllBytes(Paths.get("sums.twp"));
    ByteBuffer contents = ByteBuffer.allocateDirect(file.length + 3).put(new byte[3]).put(file).position(3);
    Session session;
    try (CompiledModel model = CompiledModel.fromBuffer(contents)) {
      session = new Session(model, new SessionOptions().threads(2).cacheFolder("cache"));
    }
    equal(List.of(1f, 3f), add(session, 1, 2));
    equal(List.of(1f, 3f, 6f, 10f, 15f), add(session, 3, 4, 5));
    raises(IllegalArgumentException.class, "is full", () -> add(session, 1, 1));
    equal(6, add(session, 6).size());
    session.reset();
    equal(List.of(7f), add(session, 7));
    session.close();
  }

  static void keepsBoundBuffersAlive() {
    try (CompiledModel model = CompiledModel.load("sums.twp"); Session session = new Session(model)) {
      ByteBuffer sums = model.getOutputs().get(0).allocate();
      session.bind("sums", sums);
      session.bind(X, floats(9, 2, 3).position(4));
      session.setShape(X, 2);
      session.useEntry("find");
      session.bind("x", floats(0, 5, 0, 7));
      for (int round = 0; round < 5; round++) {
        System.gc();
        floats(-1, -1, -1);
      }
      session.run();
      session.useEntry("add");
      Tensor places = session.output("places");
      equal(new long[] {1, 2}, places.getShape());
      equal(3L, places.getData().getLong(8));
      session.run();
      equal(5f, sums.getFloat(4));
    }
  }

  static void tellsOfItsVariant() {
    try (CompiledModel model = CompiledModel.load("sums.twp");
        Session session = new Session(model, new SessionOptions().cacheFolder(""))) {
      String arm = model.getVariants().get(0);
      equal("cpu", session.getVariant());
      equal(true, session.getVariantReason().contains("self-test"));
      equal(true, session.getPassedOver().get(arm).contains("arm-64-android"));
      raises(DeviceException.class, "no variant", () -> new Session(model, new SessionOptions().variant(arm)));
    }
  }

  static void refusesBadArguments() {
    raises(IllegalArgumentException.class, "cannot read", () -> CompiledModel.load("missing.twp"));
    raises(IllegalArgumentException.class, "zero character", () -> CompiledModel.load("sums.twp\0"));
    raises(NullPointerException.class, "path", () -> CompiledModel.load(null));
    raises(IllegalArgumentException.class, "direct", () -> CompiledModel.fromBuffer(ByteBuffer.allocate(64)));
    raises(IllegalArgumentException.class, "not a Tilewright", () -> CompiledModel.fromBuffer(floats(1)));
    raises(IllegalArgumentException.class, "", () -> CompiledModel.fromBuffer(floats()));
    raises(NullPointerException.class, "model", () -> new Session(null));
    CompiledModel model = CompiledModel.load("sums.twp");
    raises(NullPointerException.class, "options", () -> new Session(model, null));
    raises(IllegalArgumentException.class, "threads", () -> new Session(model, new SessionOptions().threads(-1)));
    raises(IllegalArgumentException.class, "milliseconds", () -> new SessionOptions().maxKernelMs(Double.NaN));
    raises(IllegalArgumentException.class, "entry point", () -> model.inputsOf("nothing"));
    Session session = new Session(model);
    raises(IllegalArgumentException.class, "neither set nor bound", session::run);
    raises(IllegalArgumentException.class, "no outputs until", () -> session.output("sums"));
    raises(IllegalArgumentException.class, "expected one of", () -> session.bind("y", floats(1)));
    raises(NullPointerException.class, "name", () -> session.bind(null, floats(1)));
    raises(NullPointerException.class, "buffer", () -> session.bind(X, null));
    raises(IllegalArgumentException.class, "direct", () -> session.bind(X, ByteBuffer.allocate(16)));
    raises(IllegalArgumentException.class, "read-only", () -> session.bind(X, floats(1).asReadOnlyBuffer()));
    raises(IllegalArgumentException.class, "nativeOrder", () -> session.bind(X, ByteBuffer.allocateDirect(16)));
    raises(IllegalArgumentException.class, "middle", () -> session.bind(X, floats(1, 2).position(1)));
    raises(IllegalArgumentException.class, "no bound input", () -> session.setShape(X, 1));
    session.bind(X, floats(1, 2));
    raises(IllegalArgumentException.class, "set its shape", session::run);
    for (long[] shape : new long[][] {{3}, {0}, {-1}, {Long.MAX_VALUE}, {}, new long[1000]}) {
      raises(IllegalArgumentException.class, "", () -> session.setShape(X, shape));
    }
    raises(NullPointerException.class, "shape", () -> session.setShape(X, (long[]) null));
    session.setShape(X, 2);
    session.bind("sums", floats(0));
    raises(IllegalArgumentException.class, "are bound", session::run);
    session.unbind("sums");
    raises(IllegalArgumentException.class, "entry point", () -> session.useEntry("nothing"));
    equal(List.of(4f), add(session, 4));
    for (int time = 0; time < 2; time++) {
      session.close();
      model.close();
    }
    raises(IllegalStateException.class, "closed", session::run);
    raises(IllegalStateException.class, "closed", () -> session.output("sums"));
    raises(IllegalStateException.class, "closed", () -> new Session(model));
  }

  static void servesManyThreads() {
    try (CompiledModel model = CompiledModel.load("sums.twp")) {
      IntStream.range(0, 32).parallel().forEach(number -> {
        Session session = new Session(model);
        equal(List.of((float) number), add(session, number));
        new Thread(session::close).start();
        try {
          while (true) {
            session.reset();
            session.run();
          }
        } catch (IllegalStateException closed) {
          equal("the session is closed", closed.getMessage());
        }
      });
    }
  }

  static void runsOnOpenCl() {
    try (CompiledModel model = CompiledModel.load("opencl.twp"); Session session = new Session(model)) {
      equal(List.of(1f, 3f), add(session, 1, 2));
    }
  }

  static void makesADelegate() {
    LiteRtDelegate delegate = new LiteRtDelegate("sums.twp");
    equal(true, delegate.getNativeHandle() != 0 && !delegate.isUsed());
    equal("no interpreter has been given the delegate", delegate.getReason());
    delegate.close();
    raises(IllegalStateException.class, "closed", delegate::getNativeHandle);
  }

  private static ByteBuffer floats(float... values) {
    ByteBuffer buffer = ByteBuffer.allocateDirect(4 * values.length).order(ByteOrder.nativeOrder());
    buffer.asFloatBuffer().put(values);
    return buffer;
  }

  private static List<Float> add(Session session, float... values) {
    session.bind(X, floats(values));
    session.setShape(X, values.length);
    session.run();
    List<Float> sums = new ArrayList<>();
    for (ByteBuffer data = session.output("sums").getData(); data.hasRemaining(); ) {
      sums.add(data.getFloat());
    }
    return sums;
  }

  private static void equal(Object expected, Object found) {
    if (!Objects.deepEquals(expected, found)) {
      throw new AssertionError(Arrays.deepToString(new Object[] {expected, found}));
    }
  }

  private static void raises(Class<?> type, String words, Runnable call) {
    try {
      call.run();
    } catch (RuntimeException error) {
      if (type.isInstance(error) && error.getMessage().contains(words)) {
        return;
      }
      throw error;
    }
    throw new AssertionError("no exception with: " + words);
  }
}
