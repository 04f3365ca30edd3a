//! A TCP proxy on loopback that can delay, cut or swallow what passes through it.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

/// One connection. Faults apply to those that are open, so a redial finds a sound line.
struct Line {
    ends: [TcpStream; 2],
    /// How many more bytes the dialler may send before the line is cut.
    budget: AtomicUsize,
    /// By direction: towards the server, towards the dialler.
    swallowing: [AtomicBool; 2],
}

/// What all diallers send, over all lines.
#[derive(Default)]
struct Traffic {
    bytes: AtomicUsize,
    /// Zero for no limit.
    bytes_a_second: AtomicUsize,
}

impl Traffic {
    fn pass(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, SeqCst);
        let micros = (bytes * 1_000_000).checked_div(self.bytes_a_second.load(SeqCst));
        thread::sleep(Duration::from_micros(micros.unwrap_or_default() as u64));
    }
}

impl Line {
    fn cut(&self) {
        self.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }

    fn pump(&self, direction: usize, delay: Duration, traffic: &Traffic) {
        let (mut from, mut to, mut buffer) = (&self.ends[direction], &self.ends[1 - direction], [0; 32 << 10]);
        let (sender, under_way) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::scope(|scope| {
            scope.spawn(move || {
                under_way.iter().try_for_each(|(sent, bytes)| {
                    thread::sleep(delay.saturating_sub(sent.elapsed()));
                    to.write_all(&bytes)
                })
            });
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let spend = |budget: usize| budget.checked_sub(length);
                if direction == 0 && self.budget.fetch_update(SeqCst, SeqCst, spend).is_err() {
                    break;
                }
                if direction == 0 {
                    traffic.pass(length);
                }
                let is_swallowed = self.swallowing[direction].load(SeqCst);
                if !is_swallowed && sender.send((Instant::now(), buffer[..length].into())).is_err() {
                    break;
                }
            }
            drop(sender);
        });
        // A dead line does not pass on the news that one end has closed it.
        if !self.swallowing.iter().all(|it| it.load(SeqCst)) {
            self.cut();
        }
    }
}

pub(crate) struct Proxy {
    pub port: u16,
    lines: Arc<Mutex<Vec<Arc<Line>>>>,
    traffic: Arc<Traffic>,
}

impl Proxy {
    pub(crate) fn to(port: u16) -> Self {
        Self::with_round_trip(port, Duration::ZERO)
    }

    pub(crate) fn with_round_trip(port: u16, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), lines: Arc::default(), traffic: Arc::default() };
        let (lines, traffic) = (Arc::clone(&proxy.lines), Arc::clone(&proxy.traffic));
        thread::spawn(move || {
            for dialler in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let ends = [dialler, server];
                ends.iter().for_each(|end| end.set_nodelay(true).unwrap());
                let line = Arc::new(Line { ends, budget: usize::MAX.into(), swallowing: Default::default() });
                lines.lock().unwrap().push(Arc::clone(&line));
                for (direction, line) in [Arc::clone(&line), line].into_iter().enumerate() {
                    let traffic = Arc::clone(&traffic);
                    thread::spawn(move || line.pump(direction, round_trip / 2, &traffic));
                }
            }
        });
        proxy
    }

    fn each(&self, act: impl Fn(&Line)) {
        self.lines.lock().unwrap().iter().for_each(|line| act(line));
    }

    pub(crate) fn connections(&self) -> usize {
        self.lines.lock().unwrap().len()
    }

    pub(crate) fn bytes_sent(&self) -> usize {
        self.traffic.bytes.load(SeqCst)
    }

    pub(crate) fn limit_rate(&self, bytes_a_second: Option<usize>) {
        self.traffic.bytes_a_second.store(bytes_a_second.unwrap_or_default(), SeqCst);
    }

    pub(crate) fn cut(&self) {
        self.each(Line::cut);
    }

    pub(crate) fn cut_after(&self, bytes: usize) {
        self.each(|line| line.budget.store(bytes, SeqCst));
    }

    pub(crate) fn swallow_answers(&self) {
        self.each(|line| line.swallowing[1].store(true, SeqCst));
    }

    /// As when a laptop goes to sleep: nothing passes, and neither end is told.
    pub(crate) fn go_dead(&self) {
        self.each(|line| line.swallowing.iter().for_each(|it| it.store(true, SeqCst)));
    }
}
