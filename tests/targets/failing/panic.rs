// A lost update that ends in a panic.
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

static COUNTER: AtomicU32 = AtomicU32::new(0);

fn add_one() {
    COUNTER.store(COUNTER.load(SeqCst) + 1, SeqCst);
}

fn main() {
    for worker in [thread::spawn(add_one), thread::spawn(add_one)] {
        worker.join().unwrap();
    }
    if COUNTER.load(SeqCst) != 2 {
        panic!("an update was lost");
    }
}
