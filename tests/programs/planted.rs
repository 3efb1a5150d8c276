//! `planted N`, built with `-O`, works for about N seconds, 70% of them in `planted_hot`.

const ROUNDS: u64 = 10;
const PROCESS_CLOCK: i32 = 2;

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

// `std::hint::black_box` is newer than Debian 12's compiler.
fn black_box(x: u64) -> u64 {
    unsafe { std::ptr::read_volatile(&x) }
}

fn cpu_seconds() -> f64 {
    let mut now = [0; 2];
    unsafe { clock_gettime(PROCESS_CLOCK, &mut now) };
    now[0] as f64 + now[1] as f64 / 1e9
}

// A release build has no debug information, and so no trace of a function that was inlined.
#[inline(never)]
fn planted_hot(mut x: u64, mut steps: u64) -> u64 {
    while steps > 0 {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
        steps -= 1;
    }
    x
}

#[inline(never)]
fn caller(x: u64, steps: u64) -> u64 {
    black_box(planted_hot(x, steps)) // or the call would become a jump
}

// Its shifts differ, or the compiler would make one function of the two.
#[inline(never)]
fn other(mut x: u64, mut steps: u64) -> u64 {
    while steps > 0 {
        x ^= x << 21;
        x ^= x >> 35;
        x ^= x << 4;
        steps -= 1;
    }
    x
}

fn main() {
    let size: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let steps = (size * 5e8) as u64 / ROUNDS;
    let (mut x, mut hot) = (black_box(1), 0.0);
    for _ in 0..ROUNDS {
        let began = cpu_seconds();
        x = caller(x, steps * 7 / 10);
        hot += cpu_seconds() - began;
        x = black_box(other(x, steps * 3 / 10));
    }
    println!("hot {:.3}\ntotal {:.3}", hot, cpu_seconds());
}
