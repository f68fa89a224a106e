package org.tilewright;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Objects;

/**
 * The C API. Texts cross as UTF-8 bytes that end in a zero, because JNI's own strings are not quite UTF-8. A
 * function that returns an int gives a tw_status.
 */
final class Native {
  private static final int BAD_INPUT = 2;

  static {
    System.loadLibrary("tilewright-jni");
  }

  private Native() {}

  static void check(int status) {
    if (status == BAD_INPUT) {
      throw new IllegalArgumentException(text(lastError()));
    }
    if (status != 0) {
      throw new DeviceException(text(lastError()));
    }
  }

  static byte[] bytes(String text, String what) {
    if (Objects.requireNonNull(text, what).indexOf('\0') >= 0) {
      throw new IllegalArgumentException(what + " holds a zero character");
    }
    return (text + '\0').getBytes(StandardCharsets.UTF_8);
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  /** Splits texts that each end in a zero. */
  static List<String> texts(byte[] bytes) {
    List<String> texts = new ArrayList<>();
    Collections.addAll(texts, text(bytes).split("\0", -1));
    return Collections.unmodifiableList(texts.subList(0, texts.size() - 1));
  }

  /** What lies between the buffer's position and its limit. */
  static ByteBuffer direct(ByteBuffer buffer) {
    if (!Objects.requireNonNull(buffer, "buffer").isDirect()) {
      throw new IllegalArgumentException("expected a direct buffer, as from ByteBuffer.allocateDirect");
    }
    return buffer.slice();
  }

  static native byte[] lastError();

  static native long address(ByteBuffer buffer);

  static native int loadPackage(byte[] path, long[] handle);

  static native int copyPackage(ByteBuffer contents, long[] handle);

  static native void freePackage(long handle);

  static native byte[] entries(long handle);

  static native byte[] variants(long handle);

  static native int describeEntry(long handle, byte[] entry);

  static native byte[] portNames(long handle, boolean inputs);

  /** The dtype, then each axis's least extent, and then each axis's most. */
  static native long[] portType(long handle, boolean inputs, int index);

  /** {@code options} is from {@link SessionOptions#with}. */
  static native int createSession(long packageHandle, long options, long[] handle);

  static native long createOptions(
      int threads, byte[] device, byte[] cacheFolder, double maxKernelMs, long seed, byte[] variant);

  static native void freeOptions(long options);

  static native void freeSession(long handle);

  /** The variant and the reason for it, and then the same pair for each that was passed over. */
  static native byte[] choice(long handle);

  static native int useEntry(long handle, byte[] entry);

  static native int reset(long handle);

  static native int bind(long handle, byte[] name, ByteBuffer buffer);

  static native int setShape(long handle, byte[] name, long[] shape);

  static native int unbind(long handle, byte[] name);

  static native int run(long handle);

  /** {@code shape} has the output's rank. */
  static native int outputShape(long handle, byte[] name, long[] shape);

  static native int copyOutput(long handle, byte[] name, ByteBuffer buffer);

  static native long createDelegate(byte[] path, long options);

  static native void freeDelegate(long handle);

  static native boolean delegateIsUsed(long handle);

  static native byte[] delegateReason(long handle);
}
