// Times and sizes as people read them.

export function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${rest}`;
}

export function size(bytes) {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}

const languages = new Intl.DisplayNames("en", { type: "language", languageDisplay: "standard" });

export function languageName(tag) {
  try {
    return tag && languages.of(tag);
  } catch {
    return tag; // Not every tag of espeak-ng's is well formed.
  }
}
