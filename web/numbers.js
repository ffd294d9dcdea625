// Lists of pairs such as "3, 7, 10-12" or "oil_painting: 3, 7". See `models/bootstrap/filtering.py`.

/** Those of a style's `known` numbers that the text names. */
export function named(text, { style, known }) {
  const [, owner, numbers] = String(text).match(/^(?:(.*):)?(.*)$/s);
  if (owner?.trim() && owner.trim() !== style) return [];
  const ranges = [...numbers.matchAll(/(\d+)(?:\s*[-–]\s*(\d+))?/g)].map(([, first, last = first]) => [Number(first), Number(last)]);
  return known.filter((number) => ranges.some((ends) => Math.min(...ends) <= number && number <= Math.max(...ends)));
}

/** `keep` and `reject` after a click on a pair. It is listed only while it goes against the filter. */
export function toggled(lists, pairs, number, passes) {
  const [keep, reject] = [named(lists.keep, pairs), named(lists.reject, pairs)];
  const kept = keep.includes(number) || (passes && !reject.includes(number));
  const listed = (numbers, wanted) => {
    const text = pairs.known.filter((each) => (each === number ? wanted : numbers.includes(each))).join(", ");
    return text && `${pairs.style}: ${text}`;
  };
  return { keep: listed(keep, !kept && !passes), reject: listed(reject, kept && passes) };
}
