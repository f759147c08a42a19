const REST_PER_WORK = 4;

/**
 * Gives a function that asks for `draw` to run soon: at most once a frame, and more rarely as drawing gets slower. A
 * fast stream of a long reply thus leaves most of the time to scrolling and typing.
 * @param {() => void} draw
 */
export function paced(draw) {
  let waiting = false;
  let restUntil = 0;

  /** @param {number} now */
  function onFrame(now) {
    if (now < restUntil) return void requestAnimationFrame(onFrame);
    waiting = false;
    const start = performance.now();
    draw();
    const end = performance.now();
    restUntil = end + REST_PER_WORK * (end - start);
  }

  return () => {
    if (!waiting) requestAnimationFrame(onFrame);
    waiting = true;
  };
}
