package org.tilewright;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** An input or an output of a package. */
public final class TensorInfo {
  private static final int ALIGNMENT = 64;

  private final String name;
  private final DataType type;
  private final long[] least;
  private final long[] most;

  TensorInfo(String name, long[] fields) {
    int rank = fields.length / 2;
    this.name = name;
    type = DataType.values()[(int) fields[0]];
    least = Arrays.copyOfRange(fields, 1, 1 + rank);
    most = Arrays.copyOfRange(fields, 1 + rank, fields.length);
  }

  public String getName() {
    return name;
  }

  public DataType getType() {
    return type;
  }

  /** The lower end of each axis's range. */
  public long[] getSmallestShape() {
    return least.clone();
  }

  /** The upper end of each axis's range, or -1 where the data decides and there is no bound. */
  public long[] getLargestShape() {
    return most.clone();
  }

  /** A buffer for the largest shape, in the native byte order. It is aligned so that kernels use it in place. */
  public ByteBuffer allocate() {
    return allocate(most);
  }

  ByteBuffer allocate(long[] shape) {
    double bytes = type.getBytes();
    for (long extent : shape) {
      if (extent < 0) {
        throw new IllegalStateException(this + " has no largest size, so read it with Session.output");
      }
      bytes *= extent;
    }
    if (bytes > Integer.MAX_VALUE - ALIGNMENT) {
      throw new IllegalStateException(this + " is larger than a ByteBuffer can be");
    }
    ByteBuffer padded = ByteBuffer.allocateDirect((int) bytes + ALIGNMENT);
    int start = (int) (-Native.address(padded) & (ALIGNMENT - 1));
    ((Buffer) padded).position(start).limit(start + (int) bytes);
    return padded.slice().order(ByteOrder.nativeOrder());
  }

  @Override
  public String toString() {
    String range = Arrays.equals(least, most) ? "" : " to " + Arrays.toString(most);
    return "\"" + name + "\" (" + type + " " + Arrays.toString(least) + range + ")";
  }
}
