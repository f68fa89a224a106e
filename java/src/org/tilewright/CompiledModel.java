package org.tilewright;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * A package from {@code tilewright compile}. One that is missing or damaged is an IllegalArgumentException. Its
 * sessions live on after it is closed.
 */
public final class CompiledModel implements AutoCloseable {
  private long handle;
  private final List<String> entries;
  private final List<String> variants;
  private final Map<String, List<TensorInfo>> inputs = new LinkedHashMap<>();
  private final Map<String, List<TensorInfo>> outputs = new LinkedHashMap<>();

  private CompiledModel(long handle) {
    this.handle = handle;
    entries = Native.texts(Native.entries(handle));
    variants = Native.texts(Native.variants(handle));
    for (String entry : entries) {
      Native.check(Native.describeEntry(handle, Native.bytes(entry, "entry")));
      inputs.put(entry, ports(true));
      outputs.put(entry, ports(false));
    }
  }

  /** Maps the file, which must not be written to while the model or a session of it is open. */
  public static CompiledModel load(String path) {
    long[] handle = {0};
    Native.check(Native.loadPackage(Native.bytes(path, "path"), handle));
    return new CompiledModel(handle[0]);
  }

  /** Copies a package from a direct buffer, between its position and its limit. */
  public static CompiledModel fromBuffer(ByteBuffer contents) {
    long[] handle = {0};
    Native.check(Native.copyPackage(Native.direct(contents), handle));
    return new CompiledModel(handle[0]);
  }

  /** The names of its entry points. The first is the default, and may be empty. */
  public List<String> getEntries() {
    return entries;
  }

  /** Empty for a package that was compiled without {@code --for}. */
  public List<String> getVariants() {
    return variants;
  }

  public List<TensorInfo> getInputs() {
    return inputsOf("");
  }

  public List<TensorInfo> getOutputs() {
    return outputsOf("");
  }

  public List<TensorInfo> inputsOf(String entry) {
    return inputs.get(entryNamed(entry));
  }

  public List<TensorInfo> outputsOf(String entry) {
    return outputs.get(entryNamed(entry));
  }

  @Override
  public synchronized void close() {
    Native.freePackage(handle);
    handle = 0;
  }

  /** An empty name stands for the default. */
  String entryNamed(String entry) {
    if (Objects.requireNonNull(entry, "entry").isEmpty()) {
      return entries.get(0);
    }
    if (!entries.contains(entry)) {
      throw new IllegalArgumentException("the model has no entry point \"" + entry + "\"; it has " + entries);
    }
    return entry;
  }

  synchronized long createSession(SessionOptions options) {
    if (handle == 0) {
      throw new IllegalStateException("the model is closed");
    }
    return options.with(
        nativeOptions -> {
          long[] session = {0};
          Native.check(Native.createSession(handle, nativeOptions, session));
          return session[0];
        });
  }

  private List<TensorInfo> ports(boolean areInputs) {
    List<TensorInfo> ports = new ArrayList<>();
    for (String name : Native.texts(Native.portNames(handle, areInputs))) {
      ports.add(new TensorInfo(name, Native.portType(handle, areInputs, ports.size())));
    }
    return Collections.unmodifiableList(ports);
  }
}
