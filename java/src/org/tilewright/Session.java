package org.tilewright;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Runs a package. Calls from several threads take turns. A wrong name, size or shape, or a full state, is an
 * IllegalArgumentException, and leaves the state as it was.
 */
public final class Session implements AutoCloseable {
  private long handle;
  private final CompiledModel model;
  private final List<String> choice;
  /** By entry point and name. Kernels use this memory, so it must not be collected. */
  private final Map<List<String>, ByteBuffer> bound = new HashMap<>();
  private String entry;
  private String entryOfLastRun;

  public Session(CompiledModel model) {
    this(model, new SessionOptions());
  }

  /** This may build programs and run a self-test, so keep it off an app's main thread. */
  public Session(CompiledModel model, SessionOptions options) {
    this.model = Objects.requireNonNull(model, "model");
    entry = entryOfLastRun = model.entryNamed("");
    handle = model.createSession(Objects.requireNonNull(options, "options"));
    choice = Native.texts(Native.choice(handle));
  }

  /** The variant that runs. It is empty without variants or a self-test. */
  public String getVariant() {
    return choice.get(0);
  }

  public String getVariantReason() {
    return choice.get(1);
  }

  /** Why it runs none of these variants, by their names. */
  public Map<String, String> getPassedOver() {
    Map<String, String> reasons = new LinkedHashMap<>();
    for (int index = 2; index < choice.size(); index += 2) {
      reasons.put(choice.get(index), choice.get(index + 1));
    }
    return Collections.unmodifiableMap(reasons);
  }

  /** The entry point that is bound and run from now on. Each keeps its own bindings. */
  public synchronized void useEntry(String name) {
    Native.check(Native.useEntry(open(), Native.bytes(name, "name")));
    entry = model.entryNamed(name);
  }

  /**
   * From now on each run reads this input from, or writes this output to, the bytes between the buffer's present
   * position and limit. {@link TensorInfo#allocate} makes a buffer that suits.
   */
  public synchronized void bind(String name, ByteBuffer buffer) {
    List<TensorInfo> ports = new ArrayList<>(model.inputsOf(entry));
    ports.addAll(model.outputsOf(entry));
    int elementBytes = find(ports, name).getType().getBytes();
    ByteBuffer memory = Native.direct(buffer);
    if (buffer.isReadOnly()) {
      throw new IllegalArgumentException("the buffer for \"" + name + "\" is read-only");
    }
    if (elementBytes > 1 && buffer.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("the buffer for \"" + name + "\" needs order(ByteOrder.nativeOrder())");
    }
    if (Native.address(memory) % elementBytes != 0) {
      throw new IllegalArgumentException("the buffer for \"" + name + "\" starts in the middle of an element");
    }
    Native.check(Native.bind(open(), Native.bytes(name, "name"), memory));
    bound.put(Arrays.asList(entry, name), memory);
  }

  /** Says what a bound input holds, if it has a range. It stays so until the next call. */
  public synchronized void setShape(String name, long... shape) {
    Native.check(Native.setShape(open(), Native.bytes(name, "name"), Objects.requireNonNull(shape, "shape")));
  }

  public synchronized void unbind(String name) {
    Native.check(Native.unbind(open(), Native.bytes(name, "name")));
    bound.remove(Arrays.asList(entry, name));
  }

  /** Every input must be bound. Returns when the device has finished. */
  public synchronized void run() {
    Native.check(Native.run(open()));
    entryOfLastRun = entry;
  }

  /** An output of the last run, with the shape that it had. */
  public synchronized Tensor output(String name) {
    TensorInfo port = find(model.outputsOf(entryOfLastRun), name);
    long[] shape = port.getLargestShape();
    Native.check(Native.outputShape(open(), Native.bytes(name, "name"), shape));
    ByteBuffer data = port.allocate(shape);
    Native.check(Native.copyOutput(handle, Native.bytes(name, "name"), data));
    return new Tensor(port.getType(), shape, data);
  }

  /** Returns the states, and the random numbers, to their start. */
  public synchronized void reset() {
    Native.check(Native.reset(open()));
  }

  @Override
  public synchronized void close() {
    Native.freeSession(handle);
    handle = 0;
    bound.clear();
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException("the session is closed");
    }
    return handle;
  }

  private static TensorInfo find(List<TensorInfo> ports, String name) {
    for (TensorInfo port : ports) {
      if (Objects.requireNonNull(name, "name").equals(port.getName())) {
        return port;
      }
    }
    throw new IllegalArgumentException("the model has no \"" + name + "\"; expected one of " + ports);
  }
}
