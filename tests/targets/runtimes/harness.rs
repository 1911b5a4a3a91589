// Tests for Rust's own harness. One counts with a load and a store, and so can lose an update.
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{mpsc, Arc};
use std::thread;

fn count_in_two_threads(add: fn(&AtomicU32)) -> u32 {
    let count = Arc::new(AtomicU32::new(0));
    let other = Arc::clone(&count);
    let helper = thread::spawn(move || add(&other));
    add(&count);
    helper.join().unwrap();
    count.load(SeqCst)
}

#[test]
fn racy_count() {
    assert_eq!(count_in_two_threads(|n| n.store(n.load(SeqCst) + 1, SeqCst)), 2);
}

#[test]
fn sound_count() {
    assert_eq!(count_in_two_threads(|n| { n.fetch_add(1, SeqCst); }), 2);
}

#[test]
fn sound_channel() {
    let (sender, receiver) = mpsc::channel();
    for i in 1..4 {
        let sender = sender.clone();
        thread::spawn(move || sender.send(i).unwrap());
    }
    drop(sender);
    assert_eq!(receiver.iter().sum::<i32>(), 6);
}

#[test]
#[should_panic]
fn sound_panic() {
    panic!("on purpose");
}
