//! A counted B-tree: a sequence with O(log n) search, and insertion and removal by rank.
//!
//! ```text
//!               [ len, first | len, first | len, first ]       branch
//!                /                 |               \
//!        [ key key ... ]    [ key key ... ]    [ key key ... ]  leaves
//! ```

use std::sync::Arc;

use arrayvec::ArrayVec;

use crate::allocation::{allocation_size, shared_size};

/// A member's score, and its position in the table.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub(super) struct Key {
    pub score: f64,
    pub position: u32,
}

// Both fill a size class: 768 and 1,280 bytes.
type Leaf = ArrayVec<Key, 63>;
type Branch = ArrayVec<Child, 39>;

#[derive(Clone, Debug)]
enum Node {
    Leaf(Box<Leaf>),
    /// Copies of the tree share it.
    Branch(Arc<Branch>),
}

#[derive(Clone, Debug)]
struct Child {
    len: u32,
    first: Key,
    node: Node,
}

impl Child {
    fn new(node: Node) -> Child {
        let len = match &node {
            Node::Leaf(keys) => keys.len() as u32,
            Node::Branch(children) => children.iter().map(|child| child.len).sum(),
        };
        Child { len, first: node.first(), node }
    }
}

/// The child that holds `rank`, and the rank within it. A rank past the end belongs to the last.
fn locate(children: &[Child], mut rank: usize) -> (usize, usize) {
    let mut index = 0;
    while index + 1 < children.len() && rank >= children[index].len as usize {
        rank -= children[index].len as usize;
        index += 1;
    }
    (index, rank)
}

/// Inserts an item, and returns the upper half of the items if that fills the node.
fn insert_or_split<T, const N: usize>(
    items: &mut ArrayVec<T, N>,
    index: usize,
    item: T,
) -> Option<ArrayVec<T, N>> {
    items.insert(index, item);
    // Timestamps arrive in order. An even split would leave every node half empty for good.
    let keep = if index == N - 1 { N * 3 / 4 } else { N / 2 };
    items.is_full().then(|| items.drain(keep..).collect())
}

/// Moves all items to the left if they fit, or else evens the two out. Says whether `right` is left.
fn merge_or_share<T, const N: usize>(left: &mut ArrayVec<T, N>, right: &mut ArrayVec<T, N>) -> bool {
    let total = left.len() + right.len();
    let keep = if total < N { total } else { total / 2 };
    if left.len() < keep {
        left.extend(right.drain(..keep - left.len()));
    } else {
        *right = left.drain(keep..).chain(right.drain(..)).collect();
    }
    !right.is_empty()
}

impl Node {
    fn first(&self) -> Key {
        match self {
            Node::Leaf(keys) => keys[0],
            Node::Branch(children) => children[0].first,
        }
    }

    fn own_memory(&self) -> usize {
        match self {
            Node::Leaf(_) => allocation_size(size_of::<Leaf>()),
            Node::Branch(_) => shared_size::<Branch>(),
        }
    }

    fn is_sparse(&self) -> bool {
        match self {
            Node::Leaf(keys) => keys.len() < keys.capacity() / 4,
            Node::Branch(children) => children.len() < children.capacity() / 4,
        }
    }

    /// Returns the new right sibling, if this node split.
    fn insert(&mut self, rank: usize, key: Key, memory: &mut usize) -> Option<Child> {
        let sibling = match self {
            Node::Leaf(keys) => Node::Leaf(insert_or_split(keys, rank, key)?.into()),
            Node::Branch(children) => {
                let children = Arc::make_mut(children);
                let (index, rank) = locate(children, rank);
                let child = &mut children[index];
                child.len += 1;
                if rank == 0 {
                    child.first = key;
                }
                let split = child.node.insert(rank, key, memory)?;
                child.len -= split.len;
                Node::Branch(insert_or_split(children, index + 1, split)?.into())
            }
        };
        *memory += sibling.own_memory();
        Some(Child::new(sibling))
    }

    fn remove(&mut self, rank: usize, memory: &mut usize) -> Key {
        let children = match self {
            Node::Leaf(keys) => return keys.remove(rank),
            Node::Branch(children) => Arc::make_mut(children),
        };
        let (index, rank) = locate(children, rank);
        let child = &mut children[index];
        let key = child.node.remove(rank, memory);
        child.len -= 1;
        child.first = child.node.first();
        if child.node.is_sparse() {
            let index = index.saturating_sub(1);
            let (mut left, mut right) = (children.remove(index).node, children.remove(index).node);
            let both_remain = match (&mut left, &mut right) {
                (Node::Leaf(left), Node::Leaf(right)) => merge_or_share(left, right),
                (Node::Branch(left), Node::Branch(right)) => {
                    merge_or_share(Arc::make_mut(left), Arc::make_mut(right))
                }
                _ => unreachable!("all leaves lie at one depth"),
            };
            if both_remain {
                children.insert(index, Child::new(right));
            } else {
                *memory -= right.own_memory();
            }
            children.insert(index, Child::new(left));
        }
        key
    }
}

#[derive(Clone, Debug)]
pub(super) struct Tree {
    root: Node,
    memory: usize,
}

impl Default for Tree {
    fn default() -> Tree {
        let root = Node::Leaf(Box::default());
        Tree { memory: root.own_memory(), root }
    }
}

/// Deals `len` items out evenly to nodes that are about three quarters full.
fn deal<T, const N: usize>(
    len: usize,
    mut items: impl Iterator<Item = T>,
    node: impl Fn(ArrayVec<T, N>) -> Node,
) -> Vec<Child> {
    let nodes = len.div_ceil(N * 3 / 4);
    let share = |index: usize| len / nodes + usize::from(index < len % nodes);
    (0..nodes).map(|index| Child::new(node(items.by_ref().take(share(index)).collect()))).collect()
}

impl Tree {
    /// The tree of `len` keys that come in their order.
    pub fn of(len: usize, keys: impl Iterator<Item = Key>) -> Tree {
        let (mut level, mut memory) = (deal(len, keys, |keys: Leaf| Node::Leaf(keys.into())), 0);
        loop {
            memory += level.iter().map(|child| child.node.own_memory()).sum::<usize>();
            if level.len() <= 1 {
                return level.pop().map(|root| Tree { root: root.node, memory }).unwrap_or_default();
            }
            level = deal(level.len(), level.into_iter(), |children: Branch| Node::Branch(children.into()));
        }
    }

    pub fn memory(&self) -> usize {
        self.memory
    }

    /// How many keys satisfy `is_before`, which must hold for a prefix of them.
    pub fn partition_point(&self, is_before: impl Fn(Key) -> bool) -> usize {
        let (mut node, mut rank) = (&self.root, 0);
        loop {
            match node {
                Node::Leaf(keys) => return rank + keys.partition_point(|&key| is_before(key)),
                Node::Branch(children) => {
                    let index = children[1..].partition_point(|child| is_before(child.first));
                    rank += children[..index].iter().map(|child| child.len as usize).sum::<usize>();
                    node = &children[index].node;
                }
            }
        }
    }

    /// The leaf that holds `rank`, and the rank of its first key.
    pub fn leaf(&self, rank: usize) -> (&[Key], usize) {
        let (mut node, mut within) = (&self.root, rank);
        loop {
            match node {
                Node::Leaf(keys) => return (keys, rank - within),
                Node::Branch(children) => {
                    let index;
                    (index, within) = locate(children, within);
                    node = &children[index].node;
                }
            }
        }
    }

    pub fn insert(&mut self, rank: usize, key: Key) {
        if let Some(sibling) = self.root.insert(rank, key, &mut self.memory) {
            let old_root = std::mem::replace(&mut self.root, Node::Branch(Arc::default()));
            self.memory += self.root.own_memory();
            if let Node::Branch(children) = &mut self.root {
                Arc::make_mut(children).extend([Child::new(old_root), sibling]);
            }
        }
    }

    pub fn remove(&mut self, rank: usize) -> Key {
        let key = self.root.remove(rank, &mut self.memory);
        if let Node::Branch(children) = &mut self.root
            && children.len() == 1
        {
            let only = Arc::make_mut(children).remove(0).node;
            self.memory -= std::mem::replace(&mut self.root, only).own_memory();
        }
        key
    }

    /// Notes that the member at `rank` has moved in the table.
    pub fn set_position(&mut self, mut rank: usize, position: u32) {
        let mut node = &mut self.root;
        loop {
            match node {
                Node::Leaf(keys) => return keys[rank].position = position,
                Node::Branch(children) => {
                    let children = Arc::make_mut(children);
                    let index;
                    (index, rank) = locate(children, rank);
                    if rank == 0 {
                        children[index].first.position = position;
                    }
                    node = &mut children[index].node;
                }
            }
        }
    }
}
