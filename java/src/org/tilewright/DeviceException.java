package org.tilewright;

/** A driver or a device failed, or no variant of a package runs here. */
public final class DeviceException extends RuntimeException {
  private static final long serialVersionUID = 1;

  DeviceException(String message) {
    super(message);
  }
}
